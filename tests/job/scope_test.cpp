// Jobs and scopes: who waits for whom.
#include <weft/weft.hpp>

#include "support/environment.hpp"
#include "support/fibers.hpp"

namespace weft::test {
namespace {

SIM_TEST(Jobs, AreCompleteOnlyAfterTheirBodyClosureAndDescendants) {
  Log log;
  std::optional<Deferred<void>> escaped;
  scope([&](Scope& s) {
    const Job job = s.launch([&, capture = on_exit([&] { log("closure"); })] {
      escaped = spawn([&] {
        sleep_for(2s);
        log("child");
      });
      log("body");
    });
    sleep_for(1s);
    EXPECT_TRUE(job.is_active());
    job.join();
    log("joined");
    EXPECT_TRUE(job.is_completed() && !job.is_active() && !job.is_cancelled());
  });
  EXPECT_EQ(log.text(), "body closure child joined");
}

SIM_TEST(Jobs, AreQueuedByLaunchAndAsyncWhichReturnAtOnce) {
  Log log;
  scope([&](Scope& s) {
    s.launch([&] { log("launched"); });
    auto deferred = s.async([&] { log("async"); });
    log("block");
    deferred.await();
  });
  EXPECT_EQ(log.text(), "block launched async");
}

SIM_TEST(Jobs, NeverRunIfCancelledBeforeTheyStart) {
  Log log;
  scope([&](Scope& s) {
    const Job job = s.launch([&, capture = on_exit([&] { log("closure"); })] { log("ran"); });
    job.cancel();
    EXPECT_TRUE(job.is_cancelled() && !job.is_active() && !job.is_completed());
  });
  EXPECT_EQ(log.text(), "closure");
}

SIM_TEST(Jobs, ListTheirUnfinishedChildrenThroughScopes) {
  scope([](Scope& s) {
    const Job first = s.launch(await_cancellation);
    const Job done = s.launch([] {});
    done.join();
    with_timeout(1h, [&] {
      const auto second = spawn([] { spawn(await_cancellation).await(); });
      yield();
      EXPECT_TRUE(current_job().children() == (std::vector{first, second.job()}));
      EXPECT_EQ(second.job().children().size(), 1U);
    });
    s.cancel_children();
  });
  EXPECT_TRUE(current_job().children().empty());
}

TEST(Jobs, HaveHandlesThatOutliveThemAndMayBeEmpty) {
  EXPECT_FALSE(current_job());
  const Job job = run(current_job);
  EXPECT_TRUE(job && job.is_completed());
  job.cancel();
  EXPECT_FALSE(job.is_cancelled());

  const Job empty;
  empty.cancel();
  empty.join();
  EXPECT_TRUE(empty.is_completed() && empty.children().empty());
}

TEST(Jobs, CarryMoveOnlyOverAlignedAndReferenceResults) {
  struct alignas(256) Wide {
    int value = 7;
  };
  int target = 0;
  run([&] {
    EXPECT_EQ(*spawn([] { return std::make_unique<int>(3); }).await(), 3);
    EXPECT_EQ(&spawn([&]() -> int& { return target; }).await(), &target);
    auto aligned = spawn([wide = Wide{}] {
      EXPECT_EQ(reinterpret_cast<std::uintptr_t>(&wide) % alignof(Wide), 0U);
      return wide;
    });
    EXPECT_EQ(aligned.await().value, 7);
    EXPECT_EQ(spawn([large = std::array<char, 20'000>{'x'}] { return large[0]; }).await(), 'x');
  });
}

SIM_TEST(Scopes, EnterInPlaceAndReturnAfterAllChildren) {
  Log log;
  const Job caller = current_job();
  const int value = scope([&](Scope& s) {
    EXPECT_TRUE(current_job() == caller);
    s.launch([&] {
      sleep_for(1s);
      s.launch([&] {
        sleep_for(1s);
        log("late");
      });
      log("early");
    });
    return 5;
  });
  log(std::to_string(value));
  EXPECT_EQ(log.text(), "early late 5");
}

SIM_TEST(Scopes, WaitOutCleanUpAndThenThrowIfCancellationReachedAChild) {
  Log log;
  auto caller = spawn([&] {
    log(outcome_of([&] {
      scope([&](Scope& s) {
        s.launch([&] {
          outcome_of(await_cancellation);
          shield([] { sleep_for(1h); });
          log("cleaned");
        });
      });
    }));
  });
  sleep_for(1s);
  caller.cancel();
  caller.job().join();
  EXPECT_EQ(log.text(), "cleaned Cancelled");
}

SIM_TEST(Scopes, ReturnNormallyIfCancellationCameAfterTheirChildren) {
  std::string outcome;
  const auto caller = spawn([&] {
    outcome = outcome_of([] {
      scope([](Scope& s) {
        s.launch([] {}).join();
        current_job().cancel();
      });
    });
  });
  caller.job().join();
  EXPECT_EQ(outcome, "returned");
}

SIM_TEST(Scopes, StayUsableAndDoNotThrowAfterCancelChildren) {
  Log log;
  scope([&](Scope& s) {
    const Job first = s.launch([&] { log_on_cancellation(log, "cancelled"); });
    yield();
    with_timeout(1h, [&] {
      s.cancel_children();
      first.join();
    });
    s.launch([&] { log("later"); });
  });
  EXPECT_EQ(log.text(), "cancelled later");
}

SIM_TEST(Scopes, DestroyWhatTheyOwnAfterTheChildrenNewestFirst) {
  Log log;
  scope([&](Scope& s) {
    using Guard = decltype(on_exit({}));
    s.own<Guard>(on_exit([&] { log("older"); }));
    s.own<Guard>(on_exit([&] { log("newer"); }));
    const std::string& word = s.own<std::string>("borrowed");
    s.launch([&] {
      sleep_for(1s);
      log(word);
    });
  });
  EXPECT_EQ(log.text(), "borrowed newer older");
}

TEST(Scopes, WorkOnAPlainThreadAndTakeChildrenFromOtherThreads) {
  std::atomic<int> ran{0};
  scope([&](Scope& s) {
    const auto launch_many = [&] {
      for (int i = 0; i < 200; ++i) s.launch([&] { ++ran; });
    };
    const std::jthread other{launch_many};
    launch_many();
  });
  EXPECT_EQ(ran, 400);
}

SIM_TEST(Deferreds, CancelAndWaitWhenDestroyedOrOverwritten) {
  Log log;
  {
    const auto local = on_exit([&] { log("local"); });
    auto deferred = spawn([&] { log_on_cancellation(log, "first"); });
    yield();
    deferred = spawn([&] { log_on_cancellation(log, "second"); });
    log("overwritten");
    yield();
  }
  EXPECT_EQ(log.text(), "first overwritten second local");
}

SIM_TEST(Deferreds, GiveTheValueTheFailureOrJobCancelledErrorButJoinNeverThrowsThem) {
  auto good = spawn([] { return 4; });
  auto bad = spawn([] { fail_with("bad"); });
  auto cancelled = spawn(await_cancellation);
  cancelled.cancel();
  for (const Job& job : {good.job(), bad.job(), cancelled.job()}) job.join();
  EXPECT_EQ(good.await(), 4);
  EXPECT_EQ(outcome_of([&] { bad.await(); }), "bad");
  EXPECT_EQ(outcome_of([&] { cancelled.await(); }), "JobCancelledError");
}

SIM_TEST(Deferreds, ThrowCancelledToACancelledCallerAndKeepTheirResult) {
  auto good = spawn([] { return 4; });
  auto cancelled = spawn(await_cancellation);
  cancelled.cancel();
  Log log;
  when_cancelled([&] {
    log(outcome_of([&] { cancelled.await(); }));
    log(outcome_of([&] { good.await(); }));
  });
  EXPECT_EQ(log.text(), "Cancelled Cancelled");
  EXPECT_EQ(good.await(), 4);
}

SIM_TEST(Spawn, MakesAChildOfTheInnermostBlock) {
  std::optional<Deferred<void>> escaped;
  const auto spawn_sleeper = [&] { escaped = spawn([] { sleep_for(2s); }); };
  EXPECT_EQ(time_of([&] { scope([&](Scope&) { spawn_sleeper(); }); }), 2s);
  EXPECT_EQ(time_of([&] { EXPECT_FALSE(try_with_timeout(1s, spawn_sleeper)); }), 1s);
  EXPECT_TRUE(escaped->job().is_cancelled());
  EXPECT_EQ(time_of([&] { when_cancelled([&] { shield(spawn_sleeper); }); }), 2s);
  EXPECT_FALSE(escaped->job().is_cancelled());
}

TEST(Spawn, MakesAChildOfTheGlobalScopeOnAPlainThread) {
  auto waiting = spawn(await_cancellation);
  global_scope().cancel_children();
  EXPECT_EQ(outcome_of([&] { waiting.await(); }), "JobCancelledError");
  EXPECT_EQ(spawn([] { return 1; }).await(), 1);
}

SIM_TEST(Spawn, GivesItsFailureToAwaitAlone) {
  scope([](Scope&) {
    auto bad = spawn([] { fail_with("bad"); });
    sleep_for(1s);
    EXPECT_EQ(outcome_of([&] { bad.await(); }), "bad");
  });
}

TEST(RunOnAFiber, SuspendsItAndActsAsAChildScope) {
  ThreadPool one{{.core_threads = 1}};
  Log log;
  run(one, [&] {
    Event inside;
    auto outer = spawn([&] {
      log(outcome_of([&] {
        run([&] {
          inside.set();
          log_on_cancellation(log, "inner");
        });
      }));
    });
    inside.wait();
    EXPECT_EQ(outer.job().children().size(), 1U);
    outer.cancel();
    outer.job().join();
    log(outcome_of([] { run([] { fail_with("failure"); }); }));
  });
  EXPECT_EQ(log.text(), "inner Cancelled failure");
}

SIM_TEST(OwnedScopes, DrainOnJoinAndCancelWhenDestroyed) {
  Log log;
  {
    OwnedScope owned;
    owned.launch([&] {
      sleep_for(1s);
      log("drained");
    });
    owned.join();
    owned.launch([&] { log_on_cancellation(log, "cancelled"); });
    EXPECT_FALSE(try_with_timeout(1s, [&] { owned.join(); }));
    log("destroying");
  }
  EXPECT_EQ(log.text(), "drained destroying cancelled");
}

SIM_TEST(OwnedScopes, InheritNothingFromTheirMaker) {
  std::unique_ptr<OwnedScope> owned;
  with_context(Name{"maker"},
               [&] { when_cancelled([&] { owned = std::make_unique<OwnedScope>(); }); });
  EXPECT_EQ(owned->async([] { return std::string{current_context().name()}; }).await(), "");
}

TEST(Misuse, LaunchingOnAFinishedScopeThrows) {
  run([] {
    Scope* finished = scope([](Scope& s) { return &s; });
    Log log;
    const auto launch = [&] { finished->launch([capture = on_exit([&] { log("freed"); })] {}); };
    EXPECT_THAT(outcome_of(launch), HasSubstr("scope has finished"));
    EXPECT_THAT(outcome_of([&] { finished->own<int>(1); }), HasSubstr("scope has finished"));
    EXPECT_EQ(log.text(), "freed");
  });
}

SIM_TEST(Misuse, AwaitingTwiceOrAfterAMoveThrows) {
  auto first = spawn([] {});
  auto second = std::move(first);
  second.await();
  EXPECT_THAT(outcome_of([&] { second.await(); }), HasSubstr("already awaited"));
  // NOLINTNEXTLINE(bugprone-use-after-move)
  EXPECT_THAT(outcome_of([&] { first.await(); }), HasSubstr("moved from"));
}

SIM_TEST(Misuse, WaitingForOneselfOrAnAncestorThrows) {
  const Job root = current_job();
  EXPECT_THAT(outcome_of([&] { root.join(); }), HasSubstr("itself or an ancestor"));
  EXPECT_THAT(outcome_of([&] { spawn([&] { root.join(); }).await(); }), HasSubstr("an ancestor"));
  OwnedScope owned;
  EXPECT_THAT(outcome_of([&] { owned.async([&] { owned.join(); }).await(); }),
              HasSubstr("its own OwnedScope"));
}

TEST(Misuse, DestroyingAScopeOrDeferredFromItsOwnFiberAborts) {
  const auto destroy_scope = [] {
    auto* owned = new OwnedScope;
    owned->launch([owned] { delete owned; }).join();
  };
  EXPECT_DEATH(destroy_scope(), "OwnedScope was destroyed by one of its own fibers");
  const auto destroy_deferred = [] {
    std::optional<Deferred<void>> deferred;
    deferred = spawn([&] { deferred.reset(); });
    sleep_for(1s);
  };
  EXPECT_DEATH(sim::run(destroy_deferred), "Deferred was destroyed by its own job");
}

}  // namespace
}  // namespace weft::test
