#include <weft/weft.hpp>

#include "support/environment.hpp"
#include "support/fibers.hpp"

namespace weft::test {
namespace {

SIM_TEST(Cancellation, ReachesAllDescendantsAndNoParentOrSibling) {
  Log log;
  scope([&](Scope& s) {
    const Job sibling = s.launch(await_cancellation);
    const Job target = s.launch([&] {
      supervisor_scope([&](Scope& inner) {
        inner.launch([&] { spawn([&] { log_on_cancellation(log, "grandchild"); }).await(); });
      });
    });
    sleep_for(1s);
    target.cancel();
    target.cancel();
    log("cancelled");
    target.join();
    EXPECT_TRUE(sibling.is_active() && current_job().is_active());
    sibling.cancel();
  });
  EXPECT_EQ(log.text(), "cancelled grandchild");
}

// Unconfined fibers run inside the call that wakes them, so they would see a half-marked tree.
TEST(Cancellation, MarksTheWholeSubtreeBeforeAnyOfItWakes) {
  std::vector<Job> children;
  std::ptrdiff_t seen_active = 0;
  auto root = spawn(dispatchers::unconfined(), [&] {
    scope([&](Scope& s) {
      for (int i = 0; i < 5; ++i) {
        children.push_back(s.launch([&] {
          outcome_of(await_cancellation);
          seen_active += std::ranges::count_if(children, &Job::is_active);
        }));
      }
    });
  });
  root.cancel();
  EXPECT_TRUE(root.job().is_completed());
  EXPECT_EQ(children.size(), 5U);
  EXPECT_EQ(seen_active, 0);
}

TEST(Cancellation, MayComeFromManyThreadsWhileTheTreeGrows) {
  for (std::size_t round = 0; round < scaled(100); ++round) {
    auto root = spawn([] {
      scope([](Scope& s) {
        for (int i = 0; i < 50; ++i, yield()) s.launch(Migrating{}, await_cancellation);
      });
    });
    {
      const auto cancel = [job = root.job()] { job.cancel(); };
      const std::array cancellers{std::jthread{cancel}, std::jthread{cancel}};
    }
    ASSERT_EQ(outcome_of([&] { root.await(); }), "JobCancelledError");
  }
}

SIM_TEST(Cancellation, IsPermanentAndCheckedOnEntryByEveryWaitAndScope) {
  Event event;
  event.set();
  const Latch latch{0};
  auto done = spawn([] {});
  done.job().join();
  OwnedScope childless;
  const auto never = [](auto&&...) { ADD_FAILURE(); };
  const std::vector<std::function<void()>> waits{
      yield,
      check_cancelled,
      await_cancellation,
      [] { sleep_for(0s); },
      [] { sleep_for(1s); },
      [] { sleep_until(now() - 1s); },
      [&] { event.wait(); },
      [&] { latch.wait(); },
      [&] { done.job().join(); },
      [&] { done.await(); },
      [&] { childless.join(); },
      [&] { suspend<void>(never); },
      [&] { scope(never); },
      [&] { supervisor_scope(never); },
      [&] { with_timeout(1s, never); },
      [&] { try_with_timeout(0s, never); },
      [&] { with_context(Name{"in place"}, never); },
      [&] { with_context(dispatchers::io(), never); },
      [&] { run(never); },
      [&] { parallel_for(1, 1, never); },
      [&] { first_success(never); },
      [&] { await_all(spawn(never)); },
  };
  std::size_t thrown = 0;
  when_cancelled([&] {
    while (thrown < waits.size() && outcome_of(waits[thrown]) == "Cancelled") ++thrown;
  });
  EXPECT_EQ(thrown, waits.size());
}

SIM_TEST(Cancellation, IsCooperativeAndNoStdException) {
  static_assert(!std::is_base_of_v<std::exception, Cancelled>);
  static_assert(!std::is_default_constructible_v<Cancelled>);
  Log log;
  auto yielder = spawn([&] {
    log(outcome_of(yield));
    log("carries on");
  });
  yield();
  yielder.cancel();
  yielder.job().join();
  EXPECT_EQ(log.text(), "Cancelled carries on");
}

SIM_TEST(Cancellation, LetsAWaitThatHasCommittedReturn) {
  Log log;
  Event event;
  auto waiter = spawn([&] {
    for (int i = 0; i < 2; ++i) log(outcome_of([&] { event.wait(); }));
  });
  yield();
  event.set();
  waiter.cancel();
  waiter.job().join();
  EXPECT_EQ(log.text(), "returned Cancelled");
}

SIM_TEST(Cancellation, DoesNotStopOperationsThatNeverWait) {
  Event event;
  Latch latch{1};
  auto other = spawn(await_cancellation);
  when_cancelled([&] {
    event.set();
    latch.count_down();
    if (latch.try_wait()) other.cancel();
  });
  EXPECT_TRUE(event.is_set() && other.job().is_cancelled());
}

SIM_TEST(Shield, LetsItsBlockWaitAndNeverThrowsOnExit) {
  Log log;
  auto job = spawn([&] {
    log(shield([] {
      sleep_for(2s);
      scope([](Scope& s) { s.launch([] { sleep_for(1s); }); });
      return is_cancelled() ? "exposed" : "shielded";
    }));
    log(outcome_of(yield));
  });
  sleep_for(1s);
  job.cancel();
  EXPECT_EQ(time_of([&] { job.job().join(); }), 2s);
  EXPECT_EQ(log.text(), "shielded Cancelled");
}

SIM_TEST(Shield, LetsTimeoutsInsideItFire) {
  std::string outcome;
  when_cancelled(
      [&] { outcome = outcome_of([] { shield([] { with_timeout(1s, await_cancellation); }); }); });
  EXPECT_EQ(outcome, "TimeoutError");
}

SIM_TEST(Shield, CoversDestructorsDuringUnwindingButNoOthers) {
  Log log;
  const auto clean_up = [&] {
    log(outcome_of([] { sleep_for(1s); }));
    log(outcome_of([] { spawn(yield).await(); }));
    log(outcome_of([] { with_timeout(1s, await_cancellation); }));
  };
  when_cancelled([&] {
    on_exit(clean_up).reset();
    const auto unwound = on_exit(clean_up);
    yield();
  });
  EXPECT_EQ(log.text(), "Cancelled Cancelled Cancelled returned returned TimeoutError");
}

SIM_TEST(Shield, CoversTheCapturesOfAJobThatNeverStarted) {
  Log log;
  auto job = spawn([capture = on_exit([&] { log(outcome_of([] { sleep_for(1s); })); })] {});
  job.cancel();
  job.job().join();
  EXPECT_EQ(log.text(), "returned");
}

TEST(SuspendedStacks, AreUnwoundByEveryWayOfEndingTheirOwner) {
  Log log;
  const auto start_then = [&](const std::string& word, const auto& start) {
    Event started;
    const auto handle = start([&log, &started, word] {
      started.set();
      log_on_cancellation(log, word);
    });
    started.wait();
  };
  start_then("deferred", [](auto body) { return spawn(body); });
  {
    OwnedScope owned;
    start_then("owned", [&](auto body) { return owned.launch(body); });
  }
  const auto launch_global = [](auto body) { return global_scope().launch(body); };
  sim::run([&] { start_then("simulated", launch_global); });
  start_then("global", launch_global);
  EXPECT_TRUE(shutdown(20s));
  EXPECT_EQ(log.text(), "deferred owned simulated global");
}

TEST(PlainThreads, CanUseEveryWait) {
  yield();
  check_cancelled();
  EXPECT_GE(time_of([] { sleep_for(1ms); }), 1ms);
  Event event;
  EXPECT_FALSE(try_with_timeout(1ms, [&] { event.wait(); }));
  auto setter = spawn([&] { event.set(); });
  event.wait();
  setter.job().join();
  const auto block = [](Scope& s) {
    s.launch([] { fail_with("failure"); });
    await_cancellation();
  };
  EXPECT_EQ(outcome_of([&] { scope(block); }), "failure");
  EXPECT_FALSE(is_cancelled());
}

TEST(Waits, RacingAWakeATimeoutAndACancelEndOnceAndLeaveTheNextSleepWhole) {
  parallel_for(scaled(3000), 8, [](std::size_t round) {
    std::mt19937_64 random{seed() + round};
    const auto delay = [&] { return random() % 60 * 1us; };
    const Context affinity = round % 2 == 0 ? Context{Pinned{}} : Context{Migrating{}};
    Event event;
    auto waiter = spawn(affinity, [&, limit = delay()] {
      const std::string outcome = outcome_of([&] { with_timeout(limit, [&] { event.wait(); }); });
      EXPECT_TRUE(outcome != "returned" || event.is_set());
      EXPECT_TRUE(outcome != "Cancelled" || is_cancelled());
      shield([] { EXPECT_GE(time_of([] { sleep_for(100us); }), 100us); });
    });
    auto canceller = spawn([&, pause = delay()] {
      sleep_for(pause);
      waiter.cancel();
    });
    sleep_for(delay());
    event.set();
    canceller.await();
  });
}

}  // namespace
}  // namespace weft::test
