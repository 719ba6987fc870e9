#include <weft/weft.hpp>

#include "support/fibers.hpp"

namespace weft::test {
namespace {

SIM_TEST(Simulation, RunsEveryPoolOnOneThreadFirstInFirstOut) {
  const auto home = this_thread_id();
  ThreadPool pool{{.core_threads = 2}};
  const std::array<Dispatcher*, 4> targets{&dispatchers::cpu(), &dispatchers::io(),
                                           &dispatchers::main_thread(), &pool};
  Log log;
  scope([&](Scope& s) {
    for (std::size_t i = 0; i < targets.size(); ++i) {
      s.launch(*targets[i], [&, i] {
        for (int turn = 0; turn < 2; ++turn, yield()) {
          log(this_thread_id() == home ? std::to_string(i) : "elsewhere");
        }
      });
    }
  });
  EXPECT_EQ(log.text(), "0 1 2 3 0 1 2 3");
}

SIM_TEST(Simulation, MovesTheClockOnlyWhenEveryFiberWaits) {
  const TimePoint start = now();
  auto sleeper = spawn([] { sleep_for(24h); });
  for (int i = 0; i < 100; ++i) yield();
  std::this_thread::sleep_for(1ms);
  EXPECT_EQ(now() - start, 0s);
  sleeper.await();
  EXPECT_EQ(now() - start, 24h);
}

SIM_TEST(Simulation, GivesVirtualTimeToLimitedAndUnconfinedFibers) {
  LimitedDispatcher limited{dispatchers::io(), 1};
  for (Dispatcher* dispatcher : {static_cast<Dispatcher*>(&limited), &dispatchers::unconfined()}) {
    EXPECT_EQ(time_of([&] { with_context(*dispatcher, [] { sleep_for(1h); }); }), 1h);
  }
}

SIM_TEST(Simulation, LetsAPoolsDestructorWaitForItsFibers) {
  Log log;
  OwnedScope owned;
  {
    ThreadPool pool{{.core_threads = 1}};
    owned.launch(pool, [&] {
      sleep_for(1h);
      spawn([&] { log("finished"); }).await();
    });
  }
  EXPECT_EQ(log.text(), "finished");
}

TEST(Simulation, GivesTheBodysValueOrFailureAndThenRealTimeAgain) {
  EXPECT_EQ(sim::run([] { return time_of([] { sleep_for(1h); }); }), 1h);
  EXPECT_EQ(outcome_of([] { sim::run([] { fail_with("failure"); }); }), "failure");
  EXPECT_LE(now(), std::chrono::steady_clock::now() + 1min);
  EXPECT_NE(run(this_thread_id), this_thread_id());
}

TEST(Simulation, CancelsFibersThatOutliveTheBodyOnAnyDispatcher) {
  LimitedDispatcher limited{dispatchers::cpu(), 1};
  for (const Context& context : {Context{}, Context{limited}, Context{dispatchers::unconfined()}}) {
    Log log;
    sim::run([&] {
      global_scope().launch(context, [&] {
        const auto note = on_exit([&] { log("unwound"); });
        sleep_for(1h);
      });
      sleep_for(1s);
    });
    ASSERT_EQ(log.text(), "unwound");
  }
}

TEST(Simulation, NamesDeadlockedFibersAndWhatTheyWaitForAndUnwindsThem) {
  Log log;
  std::string report;
  try {
    sim::run([&] {
      const auto note = on_exit([&] { log("unwound"); });
      Event event;
      const Latch latch{1};
      scope([&](Scope& s) {
        s.launch(Name{"reader"}, [&] { event.wait(); });
        for (int i = 0; i < 3; ++i) s.launch(Name{"writer"}, [&] { latch.wait(); });
        sleep_for(1h);
      });
    });
  } catch (const sim::DeadlockError& error) {
    report = error.what();
  }
  EXPECT_THAT(report, HasSubstr("fiber \"reader\" waits for: Event"));
  EXPECT_THAT(report, HasSubstr("fiber \"writer\" waits for: Latch (3 times)"));
  EXPECT_EQ(log.text(), "unwound");
}

// In a process of its own, since the abandoned fiber stays for good.
TEST(Simulation, AbandonsAStackThatCannotBeUnwound) {
  const auto abandon = [] {
    const volatile int* kept = nullptr;
    const std::string outcome = outcome_of([&] {
      sim::run([&] {
        const volatile int local = 42;
        kept = &local;
        shield(await_cancellation);
      });
    });
    sim::run([] { parallel_for(50, 50, [](std::size_t) { sleep_for(1s); }); });
    std::fputs(outcome.c_str(), stderr);
    std::_Exit(*kept);
  };
  EXPECT_EXIT(abandon(), testing::ExitedWithCode(42), "deadlock");
}

TEST(Simulation, RefusesToStartOnAFiber) {
  EXPECT_THAT(outcome_of([] { run([] { sim::run([] {}); }); }), HasSubstr("plain thread"));
}

}  // namespace
}  // namespace weft::test
