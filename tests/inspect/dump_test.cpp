#include <dlfcn.h>
#include <gmock/gmock.h>

#include <atomic>
#include <csignal>
#include <string>
#include <weft/weft.hpp>

#include "support/environment.hpp"
#include "support/fibers.hpp"
#include "support/new_process.hpp"

namespace weft::test {
namespace {

using testing::ContainsRegex;

std::string outline() { return dump_fibers({.backtraces = false}); }

std::string outline_once_it_has(const std::string& text) {
  std::string dump;
  hold_thread_until([&] { return (dump = outline()).find(text) != std::string::npos; });
  return dump;
}

std::size_t occurrences(const std::string& text, const std::string& part) {
  std::size_t count = 0;
  for (auto at = text.find(part); at != text.npos; at = text.find(part, at + 1)) ++count;
  return count;
}

[[gnu::noinline]] void park_left(Event& event) {
  event.wait();
  asm volatile("nop");
}

[[gnu::noinline]] void park_right(Event& event) {
  event.wait();
  asm volatile("nop; nop");
}

[[gnu::noinline]] std::string dump_from_here() { return dump_fibers() + "."; }

class Backtraces : public testing::Test {
  void SetUp() override {
    if (dlopen("libdw.so.1", RTLD_LAZY) != nullptr) return;
    EXPECT_THAT(dump_fibers(), HasSubstr("libdw"));
    GTEST_SKIP() << "there is no libdw";
  }
};

TEST(Dump, OfNothingSaysSo) { EXPECT_EQ(outline(), "0 fibers\n"); }

TEST(Dump, ShowsTheTreeWithNamesDispatchersAndStates) {
  ThreadPool pool{{.name = "db", .core_threads = 1}};
  LimitedDispatcher limited{pool, 1};
  EventLoop loop;
  loop.disown();
  Channel<int> channel;
  Event end;
  OwnedScope owner{pool};
  owner.launch(Name{"server"}, [&] {
    scope([&](Scope& all) {
      all.launch(Name{"reader"} + limited, [&] { channel.receive(); });
      all.launch(Name{"timer"} + Migrating{} + dispatchers::io(), [] { sleep_for(1h); });
      all.launch(Name{"stubborn"}, [&] {
        current_job().cancel();
        shield([&] { with_context(Name{"clean-up"}, [&] { end.wait(); }); });
      });
    });
  });
  owner.launch(loop, [] {});
  const std::string expected = R"(5 fibers
- in an OwnedScope
  - fiber "server" on db: waiting for children
    - fiber "reader" on weft::LimitedDispatcher over db: waiting for Channel receive
    - fiber "timer" on weft-io, migrating: waiting for sleep
    - fiber "clean-up" on db, cancelled: waiting for Event
  - fiber on weft::EventLoop: not started
)";
  EXPECT_EQ(outline_once_it_has(expected), expected);
  end.set();
  loop.run_pending();
}

SIM_TEST(Dump, TellsRunningFromReady) {
  const auto other = spawn(Name{"other"}, [] { yield(); });
  yield();
  EXPECT_THAT(outline(), ContainsRegex("- fiber on .*: running on thread [0-9]+\n"
                                       "  - fiber \"other\" on .*: ready to run\n"));
}

TEST_F(Backtraces, GroupManyFibersByStack) {
  const std::size_t count = scaled_fibers(20'000);
  Event end;
  OwnedScope owner;
  for (std::size_t i = 0; i < count; ++i) {
    owner.launch(Name{"n" + std::to_string(i)}, [&, i] { (i % 2 ? park_left : park_right)(end); });
  }
  outline_once_it_has(std::to_string(count) + " fibers on weft-cpu: waiting for Event");
  std::string dump;
  // The last to wait may still be leaving its thread.
  hold_thread_until(
      [&] { return occurrences(dump = dump_fibers({.names_per_group = 2}), "- ") == 3; });
  const std::string half = std::to_string(count / 2);
  EXPECT_EQ(occurrences(dump, half + " fibers on weft-cpu: waiting for Event"), 2U) << dump;
  EXPECT_THAT(dump, HasSubstr("named \"n0\", \"n2\", " + std::to_string(count / 2 - 2) + " with"));
  EXPECT_EQ(occurrences(dump, "park_left (dump_test.cpp:"), 1U);
  EXPECT_EQ(occurrences(dump, "park_right (dump_test.cpp:"), 1U);
}

void nest(std::size_t depth, Event& end) {
  if (depth == 0) return park_left(end);
  with_context(Name{depth % 2 ? "odd" : "even"},
               [&] { spawn([&] { nest(depth - 1, end); }).await(); });
}

TEST_F(Backtraces, FoldDeepNesting) {
  sim::run([] {
    Event end;
    const std::size_t depth = scaled_fibers(4000);
    auto outermost = spawn([&] { nest(depth, end); });
    sleep_for(1s);
    const std::string dump = dump_fibers();
    EXPECT_THAT(dump, HasSubstr(std::to_string(depth + 2) + " fibers\n"));
    EXPECT_THAT(dump, HasSubstr("below others of them"));
    EXPECT_LT(occurrences(dump, "\n"), 60U) << dump;
  });
}

TEST_F(Backtraces, IncludeTheCallersOwnEvenOnASmallStack) {
  const std::size_t small = under_asan() || under_tsan() ? 64 << 10 : 16 << 10;
  EXPECT_THAT(run(StackSize{small}, dump_from_here), HasSubstr("dump_from_here (dump_test.cpp:"));
}

TEST_F(Backtraces, FollowAFiberIntoAGenerator) {
  sim::run([] {
    Event end;
    auto waiting = spawn([&] { RawFiber{[&](RawFiber::Self&) { park_right(end); }}.resume(); });
    yield();
    EXPECT_THAT(dump_fibers(), HasSubstr("park_right"));
  });
}

TEST_F(Backtraces, OfATaskAreItsBodyUnlessItHoldsAStack) {
  sim::run([] {
    Channel<int> channel;
    Event end;
    auto awaiting = spawn([&]() -> Task<> { co_await co::receive(channel); });
    auto blocking = spawn([&]() -> Task<> { co_return park_left(end); });
    yield();
    EXPECT_THAT(dump_fibers(), ContainsRegex("a Task: waiting for Channel receive\n +in .*\n"
                                             ".*a Task: waiting for Event\n.*at .*park_left"));
  });
}

TEST(Dump, IsSafeWhileFibersComeGoAndMove) {
  std::atomic<long> rounds{0};
  OwnedScope owner;
  const auto churn = [&] {
    for (;; ++rounds) {
      LimitedDispatcher limited{dispatchers::cpu(), 2};
      Channel<int> channel;
      scope([&](Scope& all) {
        all.launch(Name{std::string(40, 'n')} + limited, [&] { channel.send(1), channel.close(); });
        all.launch(Migrating{}, [&] {
          while (channel.receive()) yield();
        });
        all.launch(Migrating{}, [&]() -> Task<> {
          while (co_await co::receive(channel)) yield();
        });
        try_with_timeout(1us, [] { spawn(await_cancellation).await(); });
      });
    }
  };
  for (int i = 0; i < 8; ++i) owner.launch(Name{"churn"}, churn);
  const auto look = [&](int dumps, bool backtraces) {
    for (int i = 0; i < dumps; ++i) {
      for (const long before = rounds; rounds == before;) yield();
      EXPECT_THAT(dump_fibers({.backtraces = backtraces}), HasSubstr("\"churn\""));
    }
  };
  auto from_fiber = spawn([&] { look(100, false); });
  look(2, true);
  look(100, false);
  from_fiber.await();
}

TEST(Dump, RefusesSignalsThatItCannotServe) {
  for (const int signal : {SIGKILL, SIGSEGV, 0, -1, 1000}) {
    EXPECT_THROW(dump_fibers_on_signal(signal), std::invalid_argument) << signal;
  }
}

[[gnu::noinline]] std::size_t left_below(std::size_t bytes) {
  auto* const buffer = static_cast<volatile char*>(__builtin_alloca(bytes));
  buffer[0] = 1;
  const std::size_t left = remaining_stack();
  buffer[0] = 2;
  return left;
}

TEST(StackUse, RemainingStackShrinksWithEachFrameOnEveryKindOfStack) {
  const auto expect_about = [](std::size_t size) {
    EXPECT_NEAR(double(remaining_stack()), double(size), 12'000);
    EXPECT_NEAR(double(left_below(16) - left_below(20'016)), 20'000, 128);
  };
  run(StackSize{1 << 20}, [&] {
    expect_about(1 << 20);
    RawFiber{[&](RawFiber::Self&) { expect_about(1 << 17); }, {.stack_size = 1 << 17}}.resume();
  });
  EXPECT_GT(remaining_stack(), 100'000U);
  expect_about(remaining_stack());
  std::jthread{[&] { expect_about(remaining_stack()); }};
}

TEST(StackUse, GivesEachNamesPeakWhateverHadItsStackBefore) {
  in_new_process([] {
    run(Name{"before"}, [] { left_below(200'000); });
    measure_stack_use();
    Event deep_enough;
    OwnedScope owner;
    owner.launch(Name{"live"},
                 [&] { left_below(50'000), deep_enough.set(), await_cancellation(); });
    deep_enough.wait();
    for (int i = 0; i < 3; ++i) {
      run(Name{"deep"}, [i] { left_below(i == 1 ? 100'000 : 16); });
      run(Name{"shallow"}, [] {});
    }
    const std::vector<StackUse> uses = stack_use();
    ASSERT_EQ(uses.size(), 3U);
    const auto expect = [](const StackUse& use, const char* name, double peak, std::size_t fibers) {
      EXPECT_EQ(use.name, name);
      EXPECT_NEAR(double(use.peak), peak + 8000, 8000) << name;
      EXPECT_EQ(use.fibers, fibers);
      EXPECT_EQ(use.stack_size, 256U << 10);
    };
    expect(uses[0], "deep", 100'000, 3);
    expect(uses[1], "live", 50'000, 1);
    expect(uses[2], "shallow", 0, 3);
  });
}

TEST(Counters, FollowStacksThroughTheirGenerations) {
  constexpr std::size_t count = 100;
  ThreadPool other{{.core_threads = 1}};
  {
    ThreadPool pool{{.core_threads = 1}};
    run(pool, [&] {
      Latch all_here{count};
      scope([&](Scope& all) {
        for (std::size_t i = 0; i < count; ++i) {
          all.launch([&] { all_here.count_down(), all_here.wait(); });
        }
      });
      const ThreadPool::Counters counters = pool.counters();
      EXPECT_GE(counters.young_stacks, count - 1);
      EXPECT_GT(counters.all_stacks, counters.young_stacks + counters.old_stacks);
      EXPECT_EQ(other.counters().young_stacks, 0U);
    });
  }
  EXPECT_GE(other.counters().old_stacks, count);
}

}  // namespace
}  // namespace weft::test
