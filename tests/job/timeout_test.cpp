#include <weft/weft.hpp>

#include "support/environment.hpp"
#include "support/fibers.hpp"
#include "support/process.hpp"

namespace weft::test {
namespace {

SIM_TEST(Timeouts, CancelTheBlockWaitForItsCleanUpAndThrow) {
  const auto block = [] {
    const auto clean_up = on_exit([] { sleep_for(2s); });
    sleep_for(1h);
  };
  std::string outcome;
  EXPECT_EQ(time_of([&] { outcome = outcome_of([&] { with_timeout(1s, block); }); }), 3s);
  EXPECT_EQ(outcome, "TimeoutError");
  EXPECT_EQ(time_of([&] { outcome = outcome_of([&] { with_deadline(now() + 5s, block); }); }), 7s);
  EXPECT_EQ(outcome, "TimeoutError");
  EXPECT_FALSE(is_cancelled());
}

SIM_TEST(Timeouts, AreOrdinaryFailuresThatFailAScope) {
  const auto block = [](Scope& s) {
    s.launch([] { with_timeout(1s, await_cancellation); });
    await_cancellation();
  };
  EXPECT_EQ(outcome_of([&] { scope(block); }), "TimeoutError");
}

SIM_TEST(Timeouts, GiveAnEmptyResultOnlyForTheirOwnDeadline) {
  EXPECT_EQ(try_with_timeout(1s, [] { return 3; }), 3);
  EXPECT_FALSE(try_with_timeout(1s, []() -> int { await_cancellation(); }));
  EXPECT_FALSE(try_with_deadline(now() + 1s, await_cancellation));

  std::string inner;
  EXPECT_FALSE(try_with_timeout(
      1s, [&] { inner = outcome_of([] { try_with_timeout(1h, await_cancellation); }); }));
  EXPECT_EQ(inner, "Cancelled");
  EXPECT_EQ(outcome_of([] { try_with_timeout(1h, [] { with_timeout(1s, await_cancellation); }); }),
            "TimeoutError");
}

SIM_TEST(Timeouts, CountOnceTheBlockHasSeenThemEvenIfItReturns) {
  const auto swallow = [] { outcome_of(await_cancellation); };
  const auto ask = [] {
    shield([] { sleep_for(2s); });
    EXPECT_TRUE(is_cancelled());
  };
  EXPECT_FALSE(try_with_timeout(1s, swallow));
  EXPECT_FALSE(try_with_timeout(1s, ask));
  EXPECT_FALSE(try_with_timeout(1s, [&] { scope([&](Scope&) { ask(); }); }));
  EXPECT_FALSE(try_with_timeout(1s, [&] { with_context(Name{"in place"}, swallow); }));
  EXPECT_FALSE(try_with_timeout(1s, [&] { with_context(dispatchers::io(), swallow); }));
  EXPECT_FALSE(try_with_timeout(1s, [&] { scope([&](Scope& s) { s.launch(swallow); }); }));
}

SIM_TEST(Timeouts, LeaveTheValueOfABlockThatFinishedUndisturbed) {
  const auto late = [] {
    yield();
    shield([] { sleep_for(2s); });
    return 3;
  };
  EXPECT_EQ(with_timeout(1s, late), 3);
  EXPECT_EQ(with_timeout(1s, [&] { return with_context(dispatchers::io(), late); }), 3);
}

TEST(Timeouts, AreSeenByPollingAlone) {
  const auto poll = [] {
    EXPECT_FALSE(try_with_timeout(2ms, [] { EXPECT_TRUE(hold_thread_until(is_cancelled)); }));
  };
  poll();
  run(poll);
}

SIM_TEST(Timeouts, OfZeroOrLessDoNotRunTheBlock) {
  const auto block = [] { ADD_FAILURE(); };
  EXPECT_FALSE(try_with_timeout(0s, block));
  EXPECT_FALSE(try_with_timeout(std::chrono::hours::min(), block));
  EXPECT_FALSE(try_with_deadline(TimePoint::min(), block));
  EXPECT_EQ(outcome_of([&] { with_timeout(-1ns, block); }), "TimeoutError");
}

SIM_TEST(Timeouts, LetTheBlockReadTheNearestDeadline) {
  EXPECT_FALSE(time_left());
  with_timeout(10s, [] {
    sleep_for(3s);
    with_timeout(1h, [] { EXPECT_EQ(spawn(time_left).await(), 7s); });
    with_timeout(1s, [] { EXPECT_EQ(current_deadline(), now() + 1s); });
    shield([] {
      EXPECT_FALSE(current_deadline());
      sleep_for(1h);
    });
    EXPECT_EQ(time_left(), 0s);
  });
  with_timeout(std::chrono::years::max(), [] { EXPECT_FALSE(time_left()); });
}

TEST(Timeouts, ThatNeverFireLeaveMemoryFlat) {
  const auto repeat = [](std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) {
      with_timeout(1h, [i] {
        if (i % 4 == 0) check_cancelled();  // starts the timer
      });
    }
  };
  run([&] {
    repeat(1000);
    const std::size_t before = resident_bytes();
    repeat(scaled(5'000'000));
    EXPECT_LT(resident_bytes(), before + (4 << 20));
  });
}

}  // namespace
}  // namespace weft::test
