// A Task as a job: results, failure, cancellation and blocks.
#include <gtest/gtest.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "coro/tasks.hpp"

namespace weft::test {
namespace {

Task<int&> reference_to(int& value) { co_return value; }
Task<std::unique_ptr<int>> boxed(int value) { co_return std::make_unique<int>(value); }
Task<std::pair<int, int>> braced() { co_return {1, 2}; }

template <class Parameter>
Task<> cancelled_with([[maybe_unused]] Parameter parameter) {
  co_await co::await_cancellation();
}

TASK_TEST(Task, GivesValuesReferencesAndMoveOnlyTypes) {
  int value = 1;
  const int* const address = &co_await reference_to(value);
  EXPECT_EQ(address, &value);
  const auto box = co_await boxed(7);
  EXPECT_EQ(*box, 7);
  const auto pair = co_await braced();
  EXPECT_EQ(pair, std::pair(1, 2));
}

TASK_TEST(Task, IsLazyAndAwaitedOnce) {
  Log log;
  const auto make = [&]() -> Task<> {
    log("ran");
    co_return;
  };
  static_cast<void>(make());
  Task<> task = make();
  EXPECT_EQ(log.text(), "");
  co_await task;
  EXPECT_EQ(log.text(), "ran");
  const std::string again = co_await awaited_outcome([&]() -> Task<> { co_await task; });
  EXPECT_THAT(again, HasSubstr("already awaited"));
}

SIM_TEST(Task, KeepsItsCapturesUntilItHasEnded) {
  Log log;
  Deferred<std::string> job =
      spawn([&log, text = std::string(100, 'x'),
             note = on_exit([&] { log("captures"); })]() -> Task<std::string> {
        const auto local = on_exit([&] { log("local"); });
        co_await co::sleep_for(1s);
        co_return text;
      });
  EXPECT_EQ(job.await(), std::string(100, 'x'));
  EXPECT_EQ(log.text(), "local captures");
}

SIM_TEST(Task, IsAcceptedWhereverABodyOrBlockIs) {
  const auto five = [] { return after(1s, 5); };
  EXPECT_EQ(run(five), 5);
  EXPECT_EQ(shield(five), 5);
  EXPECT_EQ(with_timeout(2s, five), 5);
  EXPECT_EQ(try_with_timeout(1ms, five), std::nullopt);
  EXPECT_EQ(first_success([] { return after(1h, 4); }, five), 5);
  const int scoped = scope([&](Scope& s) -> Task<int> {
    s.launch(five);
    Deferred<int> child = s.async(Name{"child"}, five);
    co_return co_await child;
  });
  EXPECT_EQ(scoped, 5);
  int sum = 0;
  parallel_for(std::vector{1, 2, 3}, 2, [&](int n) -> Task<> {
    const int value = co_await after(1s, n);
    sum += value;
  });
  EXPECT_EQ(sum, 6);
}

SIM_TEST(Task, TakesTurnsWithFibersInOrder) {
  Log log;
  scope([&](Scope& s) {
    s.launch([&]() -> Task<> {
      log("t1");
      co_await co::yield();
      log("t2");
      co_await co::sleep_for(0s);
      log("t3");
    });
    s.launch([&] {
      log("f1");
      yield();
      log("f2");
    });
  });
  EXPECT_EQ(log.text(), "t1 f1 t2 f2 t3");
}

TASK_TEST(Task, AwaitsFibersAndTasks) {
  Deferred<int> fiber = spawn([] { return sleep_for(2s), 1; });
  Deferred<int> task = spawn([] { return after(1s, 2); });
  const TimePoint start = now();
  const int first = co_await fiber;
  const int second = co_await task;
  EXPECT_EQ(first * 10 + second, 12);
  EXPECT_EQ(now() - start, 2s);

  Deferred<void> failing = spawn([] { return fail_after(1s, "broken"); });
  const Job job = failing.job();
  co_await job;
  EXPECT_TRUE(job.is_completed());
  const auto await_failing = [&]() -> Task<> { co_await failing; };
  const std::string once = co_await awaited_outcome(await_failing);
  const std::string twice = co_await awaited_outcome(await_failing);
  EXPECT_EQ(once, "broken");
  EXPECT_THAT(twice, HasSubstr("already awaited"));

  const Job self = current_job();
  const std::string circular = co_await awaited_outcome([&]() -> Task<> { co_await self; });
  EXPECT_THAT(circular, HasSubstr("cannot wait for itself"));
  const Job empty;
  co_await empty;
}

SIM_TEST(Task, CancellingAScopeUnwindsItsTasksInnermostFirst) {
  Log log;
  const std::string outcome = outcome_of([&] {
    scope([&](Scope& s) {
      s.launch([&]() -> Task<> {
        const auto note = on_exit([&] { log("outer"); });
        co_await log_when_unwound(log, "inner");
      });
      s.launch([] { return fail_after(1s, "sibling"); });
    });
  });
  EXPECT_EQ(outcome, "sibling");
  EXPECT_EQ(log.text(), "inner outer");
}

SIM_TEST(Task, CancelledBeforeItStartsNeverRuns) {
  Deferred<void> job = spawn([] {
    ADD_FAILURE();
    return fail_after(0s, "ran");
  });
  job.cancel();
  EXPECT_EQ(outcome_of([&] { job.await(); }), "JobCancelledError");
}

SIM_TEST(Task, FailsIfItsCallableThrows) {
  Deferred<void> job = spawn([]() -> Task<> { fail_with("no frame"); });
  EXPECT_EQ(outcome_of([&] { job.await(); }), "no frame");
}

SIM_TEST(Task, CancellationIsPermanentUnlessShielded) {
  Log log;
  const Deferred<void> job = spawn([&]() -> Task<> {
    current_job().cancel();
    const Job complete;
    log(co_await awaited_outcome([]() -> Task<> { co_await co::yield(); }));
    log(co_await awaited_outcome([] { return after(1s, 0); }));
    log(co_await awaited_outcome([&]() -> Task<> { co_await complete; }));
    log(co_await awaited_outcome([] { return co::scope([](Scope&) {}); }));
    log(co_await awaited_outcome([] { return co::shield([] { return after(1s, 0); }); }));
  });
  job.job().join();
  EXPECT_EQ(log.text(), "Cancelled Cancelled Cancelled Cancelled returned");
}

SIM_TEST(Task, DestructorsOfLocalsAndParametersMayWaitWhileItUnwinds) {
  Log log;
  const auto slow = [&](const char* word) {
    return on_exit([&log, word] {
      sleep_for(1s);
      log(word);
    });
  };
  scope([&](Scope& s) {
    s.launch([&]() -> Task<> {
      const auto local = slow("local");
      Task<> inner = cancelled_with(slow("nested"));
      co_await inner;
    });
    s.launch([&] { return cancelled_with(slow("root")); });
    yield();
    s.cancel_children();
  });
  EXPECT_EQ(log.text(), "nested root local");
}

TASK_TEST(TaskBlocks, AScopeWaitsForItsChildrenAndGivesItsValue) {
  Log log;
  const int value = co_await co::scope([&](Scope& s) {
    s.own<decltype(on_exit({}))>(on_exit([&] { log("owned"); }));
    s.launch([&]() -> Task<> {
      co_await co::sleep_for(2s);
      log("child");
    });
    return after(1s, 3);
  });
  EXPECT_EQ(value, 3);
  EXPECT_EQ(log.text(), "child owned");
}

TASK_TEST(TaskBlocks, AChildsFailureCancelsTheBlockUnlessItIsSupervised) {
  Log log;
  const Context logged = errors_to(log);
  const auto block = [&](Scope& s) -> Task<> {
    s.launch(logged, [] { return fail_after(1s, "child"); });
    co_await co::sleep_for(2s);
    log("block");
  };
  log(co_await awaited_outcome([&] { return co::scope(block); }));
  log(co_await awaited_outcome([&] { return co::supervisor_scope(block); }));
  EXPECT_EQ(log.text(), "child child block returned");
  EXPECT_FALSE(is_cancelled());
}

TASK_TEST(TaskBlocks, TheBlocksFailureCancelsItsChildren) {
  Log log;
  log(co_await awaited_outcome([&] {
    return co::scope([&](Scope& s) {
      s.launch([&] { return log_when_unwound(log, "child"); });
      return fail_after(1s, "block");
    });
  }));
  EXPECT_EQ(log.text(), "child block");
}

TASK_TEST(TaskBlocks, TimeoutsFireForTheirOwnDeadlineOnly) {
  const auto slow = [] { return after(10s, 1); };
  const TimePoint start = now();
  const std::optional<int> late = co_await co::try_with_timeout(1s, slow);
  const std::optional<int> in_time = co_await co::try_with_deadline(start + 1h, slow);
  const bool ran = co_await co::try_with_timeout(0s, [] { ADD_FAILURE(); });
  const std::string outer = co_await awaited_outcome([&] {
    return co::with_deadline(start + 12s, [&] { return co::try_with_timeout(5s, slow); });
  });
  EXPECT_EQ(late, std::nullopt);
  EXPECT_EQ(in_time, 1);
  EXPECT_FALSE(ran);
  EXPECT_EQ(outer, "TimeoutError");
  EXPECT_EQ(now() - start, 12s);
}

TASK_TEST(TaskBlocks, ATimeoutAlsoEndsACallThatBlocks) {
  Log log;
  log(co_await awaited_outcome([&] {
    return co::with_timeout(1s, [&]() -> Task<> {
      co_await co::yield();
      log_on_cancellation(log, "unwound");
    });
  }));
  EXPECT_EQ(log.text(), "unwound TimeoutError");
}

TASK_TEST(TaskBlocks, AContextIsLaidOverInPlace) {
  const Context named = Name{"inner"};
  const Job outer = current_job();
  co_await co::with_context(named, [&]() -> Task<> {
    co_await co::yield();
    EXPECT_EQ(current_context().name(), "inner");
    EXPECT_EQ(current_job(), outer);
  });
  EXPECT_EQ(current_context().name(), "");
}

TASK_TEST(TaskBlocks, SuspendTakesAResumeOrACancellation) {
  const int at_once = co_await co::suspend<int>([](const auto& c) { c.resume(1); });
  const int later = co_await co::suspend<int>(
      [](const auto& c) { global_scope().launch([c] { sleep_for(1s), c.resume(2); }); });
  EXPECT_EQ(at_once * 10 + later, 12);

  Log log;
  std::optional<Continuation<int>> kept;
  const auto keep = [&](const Continuation<int>& c) {
    c.on_cancel([&] { log("on_cancel"); });
    kept = c;
  };
  log(co_await awaited_outcome(
      [&] { return co::with_timeout(1s, [&] { return co::suspend<int>(keep); }); }));
  EXPECT_EQ(log.text(), "on_cancel TimeoutError");
  EXPECT_FALSE(kept->resume(3));
}

SIM_TEST(Task, IsInADumpWhileItIsSuspended) {
  const Deferred<int> sleeper = spawn(Name{"sleeper"}, [] { return after(1h, 0); });
  yield();
  EXPECT_THAT(dump_fibers(), testing::ContainsRegex("sleeper[^\n]*sleep"));
}

TEST(Task, ADeadlockNamesItAndWhatItWaitsFor) {
  Channel<int> silent;
  const std::string report = outcome_of([&] {
    sim::run(
        [&] { spawn(Name{"reader"}, [&]() -> Task<> { co_await co::receive(silent); }).await(); });
  });
  EXPECT_THAT(report, testing::ContainsRegex("\"reader\" waits for: .*receive"));
}

}  // namespace
}  // namespace weft::test
