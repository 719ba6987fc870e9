#include <weft/sync/event.hpp>

#include "support/environment.hpp"
#include "support/fibers.hpp"

namespace weft::test {
namespace {

SIM_TEST(Events, WakePresentWaitersInOrderAndLetLaterOnesPass) {
  Event event;
  Log log;
  scope([&](Scope& s) {
    for (const char* word : {"a", "b", "c"}) {
      s.launch([&, word] {
        event.wait();
        log(word);
      });
    }
    EXPECT_FALSE(try_with_timeout(1s, [&] { event.wait(); }));
    EXPECT_FALSE(event.is_set());
    event.set();
    event.set();
    event.wait();
    log("setter");
  });
  EXPECT_EQ(log.text(), "setter a b c");
}

TEST(Events, WakeAMultitudeFromOneCall) {
  const std::size_t count = scaled_fibers(50'000);
  Latch waiting{static_cast<std::ptrdiff_t>(count)};
  Event event;
  std::atomic<std::size_t> woken{0};
  scope([&](Scope& s) {
    for (std::size_t i = 0; i < count; ++i) {
      s.launch([&] {
        waiting.count_down();
        event.wait();
        ++woken;
      });
    }
    waiting.wait();
    event.set();
  });
  EXPECT_EQ(woken, count);
}

SIM_TEST(Latches, OpenWhenTheCountReachesZero) {
  Latch latch{3};
  latch.count_down(2);
  latch.count_down(0);
  EXPECT_FALSE(latch.try_wait());
  const auto last = spawn([&] {
    sleep_for(1s);
    latch.count_down();
  });
  EXPECT_EQ(time_of([&] { latch.wait(); }), 1s);
  EXPECT_TRUE(latch.try_wait() && Latch{0}.try_wait());
}

TEST(Latches, RejectANegativeCountAndCountingTooFar) {
  EXPECT_THAT(outcome_of([] { const Latch latch{-1}; }), HasSubstr("count is -1"));
  Latch latch{1};
  EXPECT_THAT(outcome_of([&] { latch.count_down(2); }), HasSubstr("with 1 left"));
  EXPECT_THAT(outcome_of([&] { latch.count_down(-1); }), HasSubstr("with 1 left"));
  latch.count_down();
  EXPECT_TRUE(latch.try_wait());
}

TEST(EventsAndLatches, PublishWritesAndMayBeDestroyedAsSoonAsTheWaitReturns) {
  const auto wait_and_destroy = [] {
    OwnedScope setters{dispatchers::io()};
    for (std::size_t i = 0; i < scaled(1000); ++i) {
      std::array<int, 3> written{};
      auto event = std::make_unique<Event>();
      auto latch = std::make_unique<Latch>(2);
      for (const std::size_t slot : {0U, 1U}) {
        setters.launch([&written, slot, &counted = *latch] {
          written[slot] = 1;
          counted.count_down();
        });
      }
      setters.launch([&written, &set = *event] {
        written[2] = 1;
        set.set();
      });
      event->wait();
      event.reset();
      latch->wait();
      latch.reset();
      ASSERT_EQ(written[0] + written[1] + written[2], 3);
    }
  };
  wait_and_destroy();
  run(wait_and_destroy);
}

template <class Primitive, class... Arguments>
void destroy_under_a_waiter(Arguments... arguments) {
  sim::run([&] {
    auto primitive = std::make_unique<Primitive>(arguments...);
    const auto waiter = spawn([&] { primitive->wait(); });
    yield();
    primitive.reset();
  });
}

TEST(EventsAndLatches, AbortByNameIfDestroyedWithWaiters) {
  EXPECT_DEATH(destroy_under_a_waiter<Event>(), "Event was destroyed while it had waiters");
  EXPECT_DEATH(destroy_under_a_waiter<Latch>(1), "Latch was destroyed while it had waiters");
}

}  // namespace
}  // namespace weft::test
