#include <weft/weft.hpp>

#include "support/environment.hpp"
#include "support/fibers.hpp"

namespace weft::test {
namespace {

SIM_TEST(Continuations, ResumedInsideTheSetUpCostNoSwitch) {
  Log log;
  auto other = spawn([&] { log("other"); });
  log(suspend<std::string>([](const auto& continuation) { continuation.resume("value"); }));
  other.await();
  EXPECT_EQ(log.text(), "value other");
}

TEST(Continuations, ResumedFromAnotherThreadGoThroughTheFibersDispatcher) {
  EventLoop loop;
  std::optional<Continuation<std::unique_ptr<int>>> saved;
  auto waiter = spawn(loop, [&] {
    return suspend<std::unique_ptr<int>>([&](auto continuation) { saved = continuation; });
  });
  loop.run_pending();
  std::thread{[&] { EXPECT_TRUE(saved->resume(std::make_unique<int>(4))); }}.join();
  EXPECT_FALSE(waiter.job().is_completed());
  EXPECT_EQ(loop.run_pending(), 1U);
  EXPECT_EQ(*waiter.await(), 4);
}

TEST(Continuations, CarryFailuresAndBlockAPlainThread) {
  std::jthread callback;
  const auto setup = [&](const Continuation<void>& continuation) {
    callback = std::jthread{
        [continuation] { continuation.fail(std::make_exception_ptr(std::runtime_error{"bad"})); }};
  };
  EXPECT_EQ(outcome_of([&] { suspend<void>(setup); }), "bad");
}

SIM_TEST(Continuations, RefuseAValueAfterCancellationAndRunTheCallbackOnTheWaiter) {
  using Parcel = std::unique_ptr<int>;
  Log log;
  std::optional<Continuation<Parcel>> saved;
  auto waiter = spawn(Name{"waiter"}, [&] {
    log(outcome_of([&] {
      suspend<Parcel>([&](auto continuation) {
        continuation.on_cancel([&] {
          sleep_for(1s);
          log(std::string{current_context().name()});
        });
        saved = continuation;
      });
    }));
  });
  yield();
  waiter.cancel();
  Parcel parcel = std::make_unique<int>(4);
  const auto offer = [&] { return saved->resume(std::move(parcel)); };
  EXPECT_FALSE(offer());
  waiter.job().join();
  EXPECT_FALSE(offer());
  EXPECT_NE(parcel, nullptr);
  saved->on_cancel([&] { log("late"); });
  EXPECT_EQ(log.text(), "waiter Cancelled late");
}

SIM_TEST(Continuations, ThatHaveCommittedReturnNormallyAndTheNextWaitThrows) {
  Log log;
  std::optional<Continuation<std::string>> saved;
  auto waiter = spawn([&] {
    log(suspend<std::string>([&](auto continuation) {
      continuation.on_cancel([&] { log("on_cancel"); });
      saved = continuation;
    }));
    log(outcome_of(yield));
  });
  yield();
  EXPECT_TRUE(saved->resume("value"));
  waiter.cancel();
  waiter.job().join();
  EXPECT_EQ(log.text(), "value Cancelled");
}

// The resumer spins, so that it can land between any two steps of the waiter.
TEST(Continuations, RacingATimeoutDeliverExactlyTheValuesThatWereAccepted) {
  std::atomic<Continuation<int>*> offered{nullptr};
  std::atomic<bool> over{false};
  int accepted = 0;
  std::thread resumer{[&] {
    for (unsigned spins = 1; !over || offered != nullptr; ++spins) {
      if (offered == nullptr) {
        if (spins % 1024 == 0) std::this_thread::yield();
        continue;
      }
      const std::unique_ptr<Continuation<int>> continuation{offered.exchange(nullptr)};
      accepted += continuation->resume(1) ? 1 : 0;
    }
  }};
  int received = 0;
  run([&] {
    std::mt19937_64 random{seed()};
    const auto wait_past_deadline = [&](const Continuation<int>& continuation) {
      shield([] { yield(); });
      while (time_left() > 0s) continue;
      offered = new Continuation<int>{continuation};
      for (auto spins = random() % 300; spins > 0; --spins) static_cast<void>(over.load());
    };
    for (std::size_t i = 0; i < scaled(400); ++i) {
      hold_thread_until([&] { return offered == nullptr; });
      received +=
          try_with_timeout(20us, [&] { return suspend<int>(wait_past_deadline); }).value_or(0);
    }
  });
  over = true;
  resumer.join();
  EXPECT_EQ(received, accepted);
}

TEST(Continuations, RacingACancelHaveExactlyOneWinner) {
  for (std::size_t i = 0; i < scaled(2000); ++i) {
    std::optional<Continuation<void>> saved;
    Event offered;
    Log log;
    auto waiter = spawn(i % 2 == 0 ? Context{Pinned{}} : Context{Migrating{}}, [&] {
      log(outcome_of([&] {
        suspend<void>([&](auto continuation) {
          continuation.on_cancel([&] { log("on_cancel"); });
          saved = continuation;
          offered.set();
        });
      }));
    });
    auto canceller = spawn([&] {
      offered.wait();
      waiter.cancel();
    });
    offered.wait();
    const bool resumed = saved->resume();
    canceller.await();
    waiter.job().join();
    ASSERT_EQ(log.text(), resumed ? "returned" : "on_cancel Cancelled");
  }
}

SIM_TEST(Continuations, FailTheWaiterWhenEveryCopyIsDropped) {
  EXPECT_THAT(outcome_of([] { suspend<int>([](const auto&) {}); }), HasSubstr("dropped"));

  std::vector<Continuation<void>> copies;
  auto waiter = spawn([&] { suspend<void>([&](auto one) { copies = {one, one}; }); });
  yield();
  copies.pop_back();
  yield();
  EXPECT_TRUE(waiter.job().is_active());
  copies.pop_back();
  EXPECT_THAT(outcome_of([&] { waiter.await(); }), HasSubstr("dropped"));
}

SIM_TEST(Continuations, AreCancelledByASetUpThatThrows) {
  std::optional<Continuation<int>> saved;
  const auto setup = [&](auto continuation) {
    saved = continuation;
    fail_with("set-up");
  };
  EXPECT_EQ(outcome_of([&] { suspend<int>(setup); }), "set-up");
  EXPECT_FALSE(saved->resume(1));
}

SIM_TEST(Misuse, ResumingTwiceThrows) {
  const auto setup = [](const Continuation<int>& continuation) {
    continuation.resume(1);
    EXPECT_THAT(outcome_of([&] { continuation.resume(2); }), HasSubstr("already resumed"));
    EXPECT_THAT(outcome_of([&] { continuation.fail(nullptr); }), HasSubstr("not null"));
  };
  EXPECT_EQ(suspend<int>(setup), 1);
}

}  // namespace
}  // namespace weft::test
