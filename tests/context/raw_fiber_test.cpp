#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <memory>
#include <ranges>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>
#include <weft/weft.hpp>

namespace weft {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Self = RawFiber::Self;

template <class F>
struct AtExit {
  ~AtExit() { action(); }
  F action;
};
template <class F>
AtExit(F) -> AtExit<F>;

class Raw : public testing::TestWithParam<bool> {
 protected:
  template <class F>
  static RawFiber make(F body) {
    return RawFiber{std::move(body), {.keep_float_modes = GetParam()}};
  }

  std::string log;
};

INSTANTIATE_TEST_SUITE_P(KeepingFloatModes, Raw, testing::Bool());

TEST_P(Raw, RunsOnlyWhenResumed) {
  RawFiber fiber = make([&](Self& self) {
    log += 'a';
    self.suspend();
    log += 'b';
  });
  EXPECT_EQ(log, "");
  fiber.resume();
  EXPECT_EQ(log, "a");
  RawFiber moved = std::move(fiber);
  EXPECT_FALSE(moved.done());
  moved.resume();
  EXPECT_EQ(log, "ab");
  EXPECT_TRUE(moved.done());
}

TEST_P(Raw, AnExceptionReachesTheResumer) {
  RawFiber fiber = make([](Self&) { throw std::runtime_error{"boom"}; });
  EXPECT_THAT([&] { fiber.resume(); }, ThrowsMessage<std::runtime_error>("boom"));
  EXPECT_TRUE(fiber.done());
}

TEST_P(Raw, AClosureThatCannotBeMovedFailsTheConstructor) {
  struct Unmovable {
    Unmovable() = default;
    Unmovable(const Unmovable&) { throw std::runtime_error{"stuck"}; }
    void operator()(Self&) const {}
  };
  EXPECT_THROW(RawFiber(Unmovable{}, {.keep_float_modes = GetParam()}), std::runtime_error);
}

TEST_P(Raw, TheClosureIsDestroyedWhetherOrNotItRan) {
  const auto token = std::make_shared<int>();
  RawFiber ran = make([token](Self&) {});
  RawFiber unstarted = make([&, token](Self&) { log += "ran"; });
  ran.resume();
  unstarted = {};
  EXPECT_EQ(token.use_count(), 1);
  EXPECT_EQ(log, "");
}

TEST_P(Raw, DestroyingUnwindsPastSwallowersAndSuspendingDestructors) {
  RawFiber fiber = make([&](Self& self) {
    const AtExit last{[&] {
      self.suspend();
      log += "unwound";
    }};
    try {
      self.suspend();
    } catch (...) {
      log += "swallowed ";
    }
    self.suspend();
    log += "went on ";
  });
  fiber.resume();
  fiber = {};
  EXPECT_EQ(log, "swallowed unwound");
}

TEST_P(Raw, ReportsAFailureWhileBeingDestroyed) {
  RawFiber fiber = make([&](Self& self) {
    try {
      self.suspend();
    } catch (...) {
      throw std::runtime_error{"late"};
    }
  });
  fiber.resume();
  testing::internal::CaptureStderr();
  fiber = {};
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("threw \"late\""));
}

TEST_P(Raw, CanBeSuspendedAndDestroyedFromInsideAnother) {
  RawFiber outer = make([&](Self& outer_self) {
    const AtExit outer_end{[&] { log += "outer"; }};
    make([&](Self&) {
      const AtExit inner_end{[&] { log += "inner "; }};
      while (true) {
        log += "turn ";
        outer_self.suspend();
      }
    }).resume();
    log += "went on ";
  });
  outer.resume();
  outer.resume();
  outer = {};
  EXPECT_EQ(log, "turn turn inner outer");
}

TEST_P(Raw, SwitchToHandsOverThePendingResume) {
  RawFiber second = make([&](Self& self) {
    log += '2';
    self.suspend();
    throw std::runtime_error{"second"};
  });
  RawFiber first = make([&](Self& self) {
    log += '1';
    self.switch_to(second);
    log += '1';
    self.switch_to(second);
    log += '1';
  });
  first.resume();
  EXPECT_EQ(log, "12");
  EXPECT_THAT([&] { first.resume(); }, ThrowsMessage<std::runtime_error>("second"));
  EXPECT_TRUE(second.done());
  first.resume();
  EXPECT_EQ(log, "1211");
}

TEST_P(Raw, KeepsItsOwnErrnoAndExceptions) {
  RawFiber fiber = make([&](Self& self) {
    try {
      const AtExit unwinding{[&] {
        errno = EPIPE;
        self.suspend();
        EXPECT_EQ(errno, EPIPE);
        EXPECT_EQ(std::uncaught_exceptions(), 1);
      }};
      throw 1;
    } catch (int) {
      self.suspend();
      throw;
    }
  });
  errno = EDOM;
  fiber.resume();
  EXPECT_EQ(errno, EDOM);
  EXPECT_EQ(std::uncaught_exceptions(), 0);
  fiber.resume();
  EXPECT_FALSE(std::current_exception());
  EXPECT_THROW(fiber.resume(), int);
}

TEST_P(Raw, MovesBetweenThreadsAndOutlivesThem) {
  RawFiber fiber;
  std::thread{[&] {
    fiber = make([&](Self& self) {
      const AtExit end{[&] { log += '.'; }};
      for (;; self.suspend()) log += 'x';
    });
  }}.join();
  for (int turn = 0; turn < 3; ++turn) std::thread{[&] { fiber.resume(); }}.join();
  std::thread{[&] { fiber = {}; }}.join();
  EXPECT_EQ(log, "xxx.");
}

TEST_P(Raw, MisuseIsNamed) {
  const auto names = [](const char* text) {
    return ThrowsMessage<std::logic_error>(HasSubstr(text));
  };
  RawFiber other{[](Self&) {}, {.keep_float_modes = !GetParam()}};
  Self* escaped = nullptr;
  RawFiber fiber = make([&](Self& self) {
    escaped = &self;
    EXPECT_THAT([&] { fiber.resume(); }, names("already running"));
    EXPECT_THAT([&] { self.switch_to(fiber); }, names("already running"));
    EXPECT_THAT([&] { self.switch_to(other); }, names("keep_float_modes"));
    self.suspend();
  });
  fiber.resume();
  EXPECT_THAT([&] { escaped->suspend(); }, names("only its own body"));
  fiber.resume();
  EXPECT_THAT([&] { fiber.resume(); }, names("has ended"));
  EXPECT_THAT([] { RawFiber{}.resume(); }, names("has ended"));
  EXPECT_THAT([] { RawFiber([](Self&) {}, {.stack_size = 100}); }, names("StackSize of 100"));
}

TEST(RawDeathTest, DestroyingARunningFiberAborts) {
  RawFiber fiber{[&](Self&) { fiber = {}; }};
  EXPECT_DEATH(fiber.resume(), "destroyed while it was running");
}

TEST(RawDeathTest, ABodyThatRefusesToUnwindAborts) {
  const auto refuse = [](Self& self) {
    while (true) {
      try {
        self.suspend();
      } catch (...) {  // NOLINT(bugprone-empty-catch): the fault under test
      }
    }
  };
  EXPECT_DEATH(RawFiber{refuse}.resume(), "must rethrow");
}

static_assert(std::ranges::input_range<Generator<std::unique_ptr<int>>>);
static_assert(std::ranges::input_range<Generator<const std::string&>>);

void in_order(int low, int high, Generator<int>::Yield& yield) {
  if (low >= high) return;
  const int middle = (low + high) / 2;
  in_order(low, middle, yield);
  yield(middle);
  in_order(middle + 1, high, yield);
}

template <class Range>
auto collect(Range&& range) {
  std::vector<std::ranges::range_value_t<Range>> all;
  for (auto&& element : range) all.push_back(std::move(element));
  return all;
}

TEST(Generator, YieldsFromAnyDepth) {
  EXPECT_THAT(collect(Generator<int>{[](auto& yield) { in_order(0, 6, yield); }}),
              ElementsAre(0, 1, 2, 3, 4, 5));
}

TEST(Generator, MayBeEmpty) {
  EXPECT_THAT(collect(Generator<int>{}), ElementsAre());
  EXPECT_THAT(collect(Generator<int>{[](auto&) {}}), ElementsAre());
}

TEST(Generator, IsLazyAndContinuesAfterABreakOrAMove) {
  int made = 0;
  Generator<int> numbers{[&](auto& yield) {
    while (true) yield(++made);
  }};
  EXPECT_EQ(made, 0);
  for (const int number : numbers) {
    if (number == 3) break;
  }
  auto position = numbers.begin();
  EXPECT_EQ(made, 3);
  const Generator<int> moved = std::move(numbers);
  EXPECT_EQ(*++position, 4);
}

TEST(Generator, CopiesLvaluesMovesRvaluesAndLendsReferences) {
  std::string word = "a word too long to be stored in place";
  const auto twice = [&](auto& yield) {
    yield(word);
    yield(word);
  };
  EXPECT_THAT(collect(Generator<std::string>{twice}), ElementsAre(word, word));
  EXPECT_FALSE(word.empty());
  for (const std::string& lent : Generator<const std::string&>{twice}) EXPECT_EQ(&lent, &word);

  Generator<std::unique_ptr<int>> owners{[](auto& yield) { yield(std::make_unique<int>(7)); }};
  EXPECT_THAT(collect(owners), ElementsAre(testing::Pointee(7)));
}

TEST(Generator, NestsAndPassesOnExceptions) {
  Generator<int> doubled{[](auto& yield) {
    Generator<int> failing{[](auto& inner) {
      inner(1);
      throw std::runtime_error{"no more"};
    }};
    for (const int number : failing) yield(2 * number);
  }};
  auto position = doubled.begin();
  EXPECT_EQ(*position, 2);
  EXPECT_THROW(++position, std::runtime_error);
  EXPECT_TRUE(position == doubled.end());
}

Generator<int> count_slowly(int limit) {
  return Generator<int>{[limit](auto& give) {
    for (int number = 0; number < limit; ++number) {
      number % 8 == 0 ? sleep_for(std::chrono::microseconds{50}) : yield();
      give(spawn([number] { return number; }).await());
    }
  }};
}

TEST(Generator, WaitsAsAPartOfTheFiberThatReadsIt) {
  for (const Context& kind :
       {Context{Pinned{}}, Context{Migrating{}}, Context{dispatchers::unconfined()}}) {
    std::atomic<int> sum{0};
    scope([&](Scope& readers) {
      for (int reader = 0; reader < 20; ++reader) {
        readers.launch(kind, [&] {
          for (const int number : count_slowly(40)) {
            sum += number;
            yield();
          }
        });
      }
    });
    EXPECT_EQ(sum, 20 * 780);
  }
}

TEST(Generator, IsCancelledWithItsReader) {
  bool unwound = false;
  Generator<int> stuck{[&](auto&) {
    const AtExit end{[&] { unwound = true; }};
    await_cancellation();
  }};
  Event reading;
  Deferred<void> reader = spawn([&] {
    reading.set();
    stuck.begin();
  });
  reading.wait();
  reader.cancel();
  EXPECT_THROW(reader.await(), JobCancelledError);
  EXPECT_TRUE(unwound);
}

TEST(Generator, YieldsBetweenItsOwnBlocksButNotInsideThem) {
  const auto read = [] {
    Generator<int> numbers{[](auto& give) {
      give(shield([] { return 1; }));
      give(2);
      scope([&](Scope& children) {
        children.launch(await_cancellation);
        give(3);
      });
    }};
    auto position = shield([&] { return numbers.begin(); });
    EXPECT_EQ(*++position, 2);
    EXPECT_THAT([&] { ++position; }, ThrowsMessage<std::logic_error>(HasSubstr("inside a scope")));
  };
  read();
  run(read);
}

}  // namespace
}  // namespace weft
