#include <limits>
#include <weft/job/combinators.hpp>
#include <weft/time/time.hpp>

#include "support/environment.hpp"
#include "support/fibers.hpp"

namespace weft::test {
namespace {

using std::chrono::duration;

void on_each_kind_of_waiter(const std::function<void()>& code) {
  code();
  run(code);
  run(Migrating{}, code);
  run(dispatchers::main_thread(), code);
}

TEST(Sleeps, NeverEndEarlyByTheSteadyClock) {
  on_each_kind_of_waiter([] {
    for (const Duration length : {1ns, 999ns, 50'000ns, 1'500'000ns}) {
      const TimePoint start = std::chrono::steady_clock::now();
      sleep_for(length);
      EXPECT_GE(std::chrono::steady_clock::now() - start, length);
      sleep_until(start + 3 * length);
      EXPECT_GE(now() - start, 3 * length);
    }
  });
}

// A busy machine may stretch any number of sleeps, but rounding would stretch every one.
TEST(Sleeps, AreNotRoundedUpToAMillisecond) {
  on_each_kind_of_waiter([] {
    EXPECT_TRUE(hold_thread_until([] { return time_of([] { sleep_for(50us); }) < 500us; }));
  });
}

SIM_TEST(Sleeps, OfZeroOrLessOnlyYield) {
  const std::vector<std::function<void()>> sleeps{
      [] { sleep_for(0s); }, [] { sleep_for(-1ns); }, [] { sleep_for(std::chrono::hours::min()); },
      [] { sleep_until(TimePoint::min()); }, [] { sleep_until(now()); }};
  for (const auto& sleep : sleeps) {
    const auto other = spawn([] {});
    EXPECT_EQ(time_of(sleep), 0s);
    EXPECT_TRUE(other.job().is_completed());
  }
}

TEST(Sleeps, OfTheLargestDurationOfAnyTypeLastForEver) {
  using HourPoint = std::chrono::time_point<std::chrono::steady_clock, std::chrono::hours>;
  const std::vector<std::function<void()>> sleeps{
      [] { sleep_for(Duration::max()); },
      [] { sleep_for(Duration::max() - 1ns); },
      [] { sleep_for(std::chrono::years::max()); },
      [] { sleep_for(duration<std::int16_t, std::milli>::max()); },
      [] { sleep_for(duration<std::uint64_t>::max() - 1s); },
      [] { sleep_for(duration<double>{std::numeric_limits<double>::infinity()}); },
      [] { sleep_until(TimePoint::max()); },
      [] { sleep_until(HourPoint::max()); }};
  for (const auto& sleep : sleeps) {
    EXPECT_THAT(outcome_of([&] { sim::run(sleep); }), HasSubstr("deadlock"));
    on_each_kind_of_waiter([&] { EXPECT_FALSE(try_with_timeout(200us, sleep)); });
  }
}

SIM_TEST(Sleeps, RoundFractionsOfANanosecondUp) {
  EXPECT_EQ(time_of([] { sleep_for(duration<std::int64_t, std::pico>{1001}); }), 2ns);
  EXPECT_EQ(time_of([] { sleep_for(0.25s); }), 250ms);
}

SIM_TEST(Timers, FireByDeadlineThenByArrivalWhileOthersAreCancelled) {
  std::mt19937_64 random{seed()};
  std::vector<std::pair<Duration, int>> woken;
  scope([&](Scope& s) {
    std::vector<Job> sleepers;
    for (int i = 0; i < 150; ++i) {
      sleepers.push_back(s.launch([&, i, length = Duration{(1 + random() % 20) * 1s}] {
        EXPECT_EQ(time_of([&] { sleep_for(length); }), length);
        woken.emplace_back(length, i);
      }));
    }
    yield();
    for (std::size_t i = 0; i < sleepers.size(); i += 3) sleepers[i].cancel();
  });
  EXPECT_EQ(woken.size(), 100U);
  EXPECT_TRUE(std::ranges::is_sorted(woken));
}

TEST(Timers, AllFireOnTimeOrLaterWithThousandsPending) {
  const std::size_t count = scaled_fibers(4000);
  std::atomic<std::size_t> in_time{0};
  for (const Context& affinity : {Context{Pinned{}}, Context{Migrating{}}}) {
    run(affinity, [&] {
      parallel_for(count, count, [&](std::size_t i) {
        const Duration length = i % 100 * 100us;
        if (time_of([&] { sleep_for(length); }) >= length) ++in_time;
      });
    });
  }
  EXPECT_EQ(in_time, 2 * count);
}

}  // namespace
}  // namespace weft::test
