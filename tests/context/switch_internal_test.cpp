#include "context/switch.hpp"

#include <gtest/gtest.h>

#include <cerrno>
#include <cfenv>
#include <exception>
#include <functional>

#include "stack/stack_cache.hpp"

namespace weft::detail {
namespace {

class Switch : public testing::Test {
 protected:
  ~Switch() override { cache_.flush(); }

  // Runs `body` on a fresh stack, which gives itself back as a scheduler's fiber does.
  void* start(std::function<void()> body) {
    body_ = std::move(body);
    inner_ = ExecutionContext{cache_.take(default_size_class)};
    const Entry entry = [](void* argument) noexcept {
      auto& self = *static_cast<Switch*>(argument);
      self.body_();
      self.cache_.give(self.inner_.stack);
      return leave_context(self.slots_, self.inner_, self.outer_, &self);
    };
    return start_context(slots_, outer_, inner_, entry, this);
  }

  void* resume(void* message = nullptr) { return switch_context(slots_, outer_, inner_, message); }
  void* suspend(void* message = nullptr) { return switch_context(slots_, inner_, outer_, message); }

 private:
  const ThreadSlots slots_ = ThreadSlots::of_this_thread();
  StackCache cache_;
  ExecutionContext outer_;
  ExecutionContext inner_;
  std::function<void()> body_;
};

TEST_F(Switch, CarriesAMessageEachWay) {
  int out = 0;
  int in = 0;
  EXPECT_EQ(start([&] { EXPECT_EQ(suspend(&out), &in); }), &out);
  EXPECT_EQ(resume(&in), static_cast<Switch*>(this));
}

TEST_F(Switch, KeepsEachSidesErrnoAndRounding) {
  errno = EDOM;
  start([&] {
    EXPECT_EQ(errno, 0);
    errno = EPIPE;
    std::fesetround(FE_UPWARD);
    suspend();
    EXPECT_EQ(errno, EPIPE);
    EXPECT_EQ(std::fegetround(), FE_UPWARD);
  });
  EXPECT_EQ(errno, EDOM);
  EXPECT_EQ(std::fegetround(), FE_TONEAREST);
  resume();
  EXPECT_EQ(errno, EDOM);
  EXPECT_EQ(std::fegetround(), FE_TONEAREST);
}

TEST_F(Switch, KeepsEachSidesExceptions) {
  try {
    throw 1;
  } catch (int) {
    start([&] {
      EXPECT_FALSE(std::current_exception());
      try {
        throw 'c';
      } catch (char) {
        suspend();
        EXPECT_THROW(throw, char);
      }
    });
    EXPECT_THROW(throw, int);
    resume();
    EXPECT_THROW(throw, int);
  }
}

TEST_F(Switch, StandardModesAreThoseOfANewProcess) {
  std::fesetround(FE_DOWNWARD);
  const FloatModes downward = FloatModes::current();
  FloatModes::standard().apply();
  EXPECT_EQ(std::fegetround(), FE_TONEAREST);
  downward.apply();
  EXPECT_EQ(std::fegetround(), FE_DOWNWARD);
  std::fesetround(FE_TONEAREST);
}

}  // namespace
}  // namespace weft::detail
