// What each fiber keeps for itself: its thread, exceptions, errno and floating-point modes.
#include <cerrno>
#include <cfenv>
#include <weft/weft.hpp>

#include "support/environment.hpp"
#include "support/fibers.hpp"

namespace weft::test {
namespace {

/// Runs `body(i)` on several fibers at once, on each kind of dispatcher in turn.
void on_each_dispatcher(const std::function<void(std::size_t)>& body) {
  LimitedDispatcher limited{dispatchers::cpu(), 2};
  for (const Context& context :
       {Context{Pinned{}}, Context{Migrating{}}, Context{limited}, limited + Migrating{},
        Context{dispatchers::main_thread()}, Context{dispatchers::unconfined()}}) {
    run(context, [&] { parallel_for(12, 12, body); });
  }
}

void suspend_in_each_way() {
  yield();
  sleep_for(100us);
  spawn(dispatchers::io(), [] {}).await();
}

TEST(PinnedFibers, StayOnTheirThreadOnPoolsAndLimitedViews) {
  LimitedDispatcher limited{dispatchers::cpu(), 3};
  for (const Context& context : {Context{}, Context{dispatchers::io()}, Context{limited}}) {
    run(context, [] {
      parallel_for(24, 24, [](std::size_t) {
        const auto home = this_thread_id();
        for (int i = 0; i < 10; ++i) {
          suspend_in_each_way();
          ASSERT_EQ(this_thread_id(), home);
        }
      });
    });
  }
}

TEST(MigratingFibers, StayPutInsideAPinnedBlock) {
  run(Migrating{}, [] {
    parallel_for(240, 24, [](std::size_t) {
      with_context(Pinned{}, [] {
        const auto home = this_thread_id();
        suspend_in_each_way();
        EXPECT_EQ(this_thread_id(), home);
      });
      suspend_in_each_way();
    });
  });
}

TEST(Exceptions, BeingHandledStayWithTheirFiberAcrossASuspension) {
  on_each_dispatcher([](std::size_t i) {
    const auto handle_and_rethrow = [&] {
      try {
        fail_with(std::to_string(i));
      } catch (...) {
        EXPECT_FALSE(spawn(std::current_exception).await());
        suspend_in_each_way();
        throw;
      }
    };
    EXPECT_EQ(outcome_of(handle_and_rethrow), std::to_string(i));
    EXPECT_FALSE(std::current_exception());
  });
}

void unwind_while_suspending(int in_flight, int deepest) {
  suspend_in_each_way();
  EXPECT_EQ(std::uncaught_exceptions(), in_flight);
  EXPECT_EQ(spawn(std::uncaught_exceptions).await(), 0);
  if (in_flight == deepest) return;
  const auto unwind = [&] {
    const auto deeper = on_exit([&] { unwind_while_suspending(in_flight + 1, deepest); });
    fail_with(std::to_string(in_flight));
  };
  EXPECT_EQ(outcome_of(unwind), std::to_string(in_flight));
}

TEST(Exceptions, InFlightAreCountedForTheirFiberAlone) {
  on_each_dispatcher([](std::size_t i) { unwind_while_suspending(0, static_cast<int>(i % 3)); });
}

// Out of line, so that the test does not depend on where the compiler keeps errno's address.
[[gnu::noinline]] int exchange_errno(int value) {
  asm volatile("");
  return std::exchange(errno, value);
}

TEST(Errno, StartsAtZeroAndIsKeptForEachFiber) {
  on_each_dispatcher([](std::size_t i) {
    const int own = 1000 + static_cast<int>(i);
    for (int round = 0; round < 5; ++round) {
      exchange_errno(own);
      const int at_start = spawn([] { return exchange_errno(EINTR); }).await();
      suspend_in_each_way();
      try_with_timeout(10us, await_cancellation);
      const int kept = exchange_errno(0);
      EXPECT_EQ(kept, own);
      EXPECT_EQ(at_start, 0);
    }
  });
}

TEST(FloatingPointModes, AreKeptForEachFiberAndNeverPassedOn) {
  on_each_dispatcher([](std::size_t i) {
    const int own = std::array{FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}[i % 3];
    std::fesetround(own);
    suspend_in_each_way();
    const auto look_and_change = [] {
      EXPECT_EQ(std::fegetround(), FE_TONEAREST);
      std::fesetround(FE_UPWARD);
    };
    await_all(spawn(look_and_change), spawn(look_and_change));
    EXPECT_EQ(std::fegetround(), own);
  });
  EXPECT_EQ(std::fegetround(), FE_TONEAREST);
}

TEST(FloatingPointModes, StartAsTheyWereWhenThePoolWasMade) {
  std::fesetround(FE_DOWNWARD);
  ThreadPool pool{{.core_threads = 2}};
  std::fesetround(FE_TONEAREST);
  LimitedDispatcher limited{pool, 1};
  EXPECT_EQ(run(pool, std::fegetround), FE_DOWNWARD);
  EXPECT_EQ(run(limited, std::fegetround), FE_DOWNWARD);
}

TEST(Captures, WhoseDestructorsWaitKeepTheirStackToThemselves) {
  FiberLocal<decltype(on_exit({}))> local;
  on_each_dispatcher([&](std::size_t i) {
    std::atomic<int> intact{0};
    const auto wait_on_a_marked_stack = [&] {
      std::array<volatile std::size_t, 256> marks;
      for (auto& mark : marks) mark = i;
      suspend_in_each_way();
      if (std::ranges::all_of(marks, [&](std::size_t mark) { return mark == i; })) ++intact;
    };
    spawn([&, capture = on_exit(wait_on_a_marked_stack)] {
      *local = on_exit(wait_on_a_marked_stack);
      current_job().cancel();
    })
        .job()
        .join();
    EXPECT_EQ(intact, 2);
  });
}

}  // namespace
}  // namespace weft::test
