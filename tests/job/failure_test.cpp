// Where failures go, and the helpers that combine jobs.
#include <weft/weft.hpp>

#include "support/environment.hpp"
#include "support/fibers.hpp"

namespace weft::test {
namespace {

[[noreturn]] void fail_after(Duration delay, const std::string& message) {
  sleep_for(delay);
  fail_with(message);
}

[[noreturn]] void fail_on_cancellation(const std::string& message) {
  outcome_of(await_cancellation);
  fail_with(message);
}

template <class T>
T give_after(Duration delay, T value) {
  sleep_for(delay);
  return value;
}

SIM_TEST(Failure, OfAChildCancelsItsSiblingsAndTheBlockButNotTheCaller) {
  Log log;
  log(outcome_of([&] {
    scope([&](Scope& s) {
      s.launch([&] { log_on_cancellation(log, "sibling"); });
      s.launch([] { fail_after(1s, "failure"); });
      log_on_cancellation(log, "block");
    });
  }));
  EXPECT_EQ(log.text(), "block sibling failure");
  EXPECT_FALSE(is_cancelled());
}

SIM_TEST(Failure, OfAnAsyncChildFailsTheScopeOnceAwaitedOrNot) {
  for (const bool awaited : {false, true}) {
    Log log;
    log(outcome_of([&] {
      run(errors_to(log), [&] {
        scope([&](Scope& s) {
          auto bad = s.async([] { fail_after(1s, "failure"); });
          awaited ? shield([&] { bad.await(); }) : await_cancellation();
        });
      });
    }));
    EXPECT_EQ(log.text(), "failure");
  }
}

SIM_TEST(Failure, OfTheBlockCancelsTheChildrenEvenInASupervisor) {
  Log log;
  const auto block = [&](Scope& s) {
    s.launch([&] { log_on_cancellation(log, "child"); });
    fail_after(1s, "failure");
  };
  log(outcome_of([&] { scope(block); }));
  log(outcome_of([&] { supervisor_scope(block); }));
  EXPECT_EQ(log.text(), "child failure child failure");
}

SIM_TEST(Failure, IsRethrownUnchanged) {
  struct Unusual {};
  const std::exception_ptr thrown = std::make_exception_ptr(Unusual{});
  std::exception_ptr caught;
  try {
    scope([&](Scope& s) { s.launch([&] { std::rethrow_exception(thrown); }); });
  } catch (const Unusual&) {
    caught = std::current_exception();
  }
  EXPECT_TRUE(caught == thrown);
}

SIM_TEST(Failure, OutranksCancellationAndTimeouts) {
  const auto fail_late = [] {
    scope([](Scope& s) { s.launch([] { fail_on_cancellation("failure"); }); });
  };
  EXPECT_EQ(outcome_of([&] { with_timeout(1s, fail_late); }), "failure");
  auto job = spawn(fail_late);
  sleep_for(1s);
  job.cancel();
  EXPECT_EQ(outcome_of([&] { job.await(); }), "failure");
}

SIM_TEST(Failure, AfterTheFirstGoesToOnError) {
  Log log;
  log(outcome_of([&] {
    run(errors_to(log), [] {
      scope([](Scope& s) {
        s.launch([] { fail_on_cancellation("sibling"); });
        s.launch([] { fail_after(1s, "first"); });
        fail_on_cancellation("block");
      });
    });
  }));
  EXPECT_EQ(log.text(), "block sibling first");
}

SIM_TEST(Failure, UnderEachSupervisorLeavesTheOthersRunning) {
  const auto check = [](Scope& s) {
    Log log;
    const Job survivor = s.launch([&] { log(give_after(2s, "survivor")); });
    s.launch(errors_to(log), [] { fail_after(1s, "launched"); });
    auto bad = s.async(errors_to(log), [] { fail_after(1s, "async"); });
    survivor.join();
    log(outcome_of([&] { bad.await(); }));
    EXPECT_EQ(log.text(), "launched survivor async");
  };
  supervisor_scope(check);
  OwnedScope owned;
  check(owned);
  check(global_scope());
}

SIM_TEST(Failure, ReachesOnErrorAfterTheJobsChildrenAndBeforeItsJoiners) {
  Log log;
  std::optional<Deferred<void>> escaped;
  OwnedScope owned{OnError{[&](const auto&) { log(give_after(1s, "handler")); }}};
  const Job job = owned.launch([&] {
    escaped = spawn([&] { shield([&] { log(give_after(1h, "child")); }); });
    fail_after(1s, "failure");
  });
  job.join();
  log("joiner");
  EXPECT_EQ(log.text(), "child handler joiner");
}

SIM_TEST(Failure, ThatNobodyAwaitsGoesToOnError) {
  Log log;
  with_context(errors_to(log), [] {
    const auto unwinding = spawn([] { fail_on_cancellation("unwinding"); });
    const auto ignored = spawn([] { fail_with("ignored"); });
    sleep_for(1s);
  });
  EXPECT_EQ(log.text(), "ignored unwinding");
}

std::string stderr_of_failure_in(const Context& context) {
  testing::internal::CaptureStderr();
  global_scope().launch(context, [] { fail_with("no such table"); }).join();
  return testing::internal::GetCapturedStderr();
}

TEST(Failure, WithNoHandlerIsWrittenToStderrWithTheFibersName) {
  EXPECT_EQ(stderr_of_failure_in(Name{"db {}\n"}),
            "weft: fiber \"db {}\\n\" failed with \"no such table\"\n");
}

TEST(Failure, IsNotLostWhenItsHandlerThrows) {
  const std::string text = stderr_of_failure_in(OnError{[](const auto&) { fail_with("broken"); }});
  EXPECT_THAT(text, HasSubstr("broken"));
  EXPECT_THAT(text, HasSubstr("no such table"));
}

SIM_TEST(AwaitAll, GivesTheValuesInOrder) {
  const auto [number, nothing, word] =
      await_all(spawn([] { return give_after(3s, 1); }), spawn([] {}),
                spawn([] { return give_after<std::string>(1s, "two"); }));
  EXPECT_EQ(number, 1);
  EXPECT_EQ(word, "two");

  std::vector<Deferred<int>> many;
  for (int i = 0; i < 100; ++i) many.push_back(spawn([i] { return give_after(i % 7 * 1s, i); }));
  std::vector<int> expected(100);
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_TRUE(await_all(std::move(many)) == expected);
  await_all(std::vector<Deferred<void>>{});
}

SIM_TEST(AwaitAll, CancelsTheRestAsSoonAsAnyFails) {
  for (int bad = 0; bad < 5; ++bad) {
    Log log;
    std::vector<Deferred<void>> jobs;
    for (int i = 0; i < 5; ++i) {
      jobs.push_back(
          spawn([&, i] { i == bad ? fail_after(1s, "failure") : log_on_cancellation(log, "x"); }));
    }
    EXPECT_EQ(time_of([&] { log(outcome_of([&] { await_all(std::move(jobs)); })); }), 1s);
    EXPECT_EQ(log.text(), "x x x x failure");
  }
}

SIM_TEST(AwaitAll, ReportsACancelledJobOrCaller) {
  const auto give_up = [] { current_job().cancel(); };
  EXPECT_EQ(outcome_of([&] { await_all(spawn(await_cancellation), spawn(give_up)); }),
            "JobCancelledError");
  EXPECT_FALSE(try_with_timeout(1s, [] { await_all(spawn([] {}), spawn(await_cancellation)); }));
}

SIM_TEST(FirstSuccess, OutlastsFailuresAndCancelsTheRest) {
  Log log;
  with_context(errors_to(log), [&] {
    log(first_success([]() -> const char* { fail_after(1s, "failure"); },
                      [&]() -> const char* { log_on_cancellation(log, "loser"); },
                      [] { return give_after(2s, "winner"); }));
  });
  EXPECT_EQ(log.text(), "loser failure winner");
}

SIM_TEST(FirstSuccess, RethrowsTheFirstFailureIfAllFail) {
  Log log;
  std::vector<std::function<void()>> contestants{[] { fail_after(2s, "second"); },
                                                 [] { fail_after(1s, "first"); }};
  with_context(errors_to(log), [&] { log(outcome_of([&] { first_success(contestants); })); });
  EXPECT_EQ(log.text(), "second first");
  contestants.clear();
  EXPECT_THAT(outcome_of([&] { first_success(contestants); }), HasSubstr("at least 1"));
  EXPECT_FALSE(try_with_timeout(1s, [] { first_success(await_cancellation); }));
}

/// Its copies share a budget, and one too many throws.
struct CopiedSoOften {
  explicit CopiedSoOften(int& copies) : left{copies} {}
  CopiedSoOften(const CopiedSoOften& other) : left{other.left} {
    if (left-- == 0) fail_with("no copy");
  }
  int& left;
};

SIM_TEST(FirstSuccess, ThrowsIfItsValueCannotBeHandedOver) {
  for (int budget = 0, left = -1; left < 0; ++budget) {
    left = budget;
    const std::string outcome =
        outcome_of([&] { first_success([&] { return CopiedSoOften{left}; }); });
    EXPECT_EQ(outcome, left < 0 ? "no copy" : "returned");
  }
}

TEST(FirstSuccess, EndsWhenTheWinnerIsFasterThanTheOthersAreLaunched) {
  std::vector<std::function<int()>> contestants(20, []() -> int { await_cancellation(); });
  contestants.front() = [] { return 1; };
  for (std::size_t i = 0; i < scaled(500); ++i) ASSERT_EQ(first_success(contestants), 1);
}

SIM_TEST(ParallelFor, KeepsExactlyItsConcurrencyBusy) {
  EXPECT_EQ(time_of([] { parallel_for(12, 4, [](std::size_t) { sleep_for(1s); }); }), 3s);
  EXPECT_EQ(time_of([] { parallel_for(3, 100, [](std::size_t) { sleep_for(1s); }); }), 1s);
  parallel_for(0, 4, [](std::size_t) { ADD_FAILURE(); });
  EXPECT_THAT(outcome_of([] { parallel_for(1, 0, [](std::size_t) {}); }), HasSubstr("at least 1"));
}

TEST(ParallelFor, VisitsEachElementOnce) {
  std::vector<int> visits(scaled(200'000));
  parallel_for(visits, 8, [](int& count) { ++count; });
  EXPECT_TRUE(std::ranges::all_of(visits, [](int count) { return count == 1; }));
}

SIM_TEST(ParallelFor, StopsAtTheFirstFailure) {
  int started = 0;
  const auto body = [&](std::size_t i) {
    ++started;
    i == 1 ? fail_after(1s, "failure") : sleep_for(1h);
  };
  EXPECT_EQ(outcome_of([&] { parallel_for(100, 3, body); }), "failure");
  EXPECT_EQ(started, 3);
}

}  // namespace
}  // namespace weft::test
