#include <shared_mutex>
#include <weft/coro/task.hpp>
#include <weft/sync/barrier.hpp>
#include <weft/sync/channel.hpp>
#include <weft/sync/condition_variable.hpp>
#include <weft/sync/once.hpp>
#include <weft/sync/semaphore.hpp>

#include "support/fibers.hpp"

namespace weft::test {
namespace {

SIM_TEST(Mutexes, AreNoCancellationPointAndServeWaitersInOrder) {
  Mutex mutex;
  Log log;
  scope([&](Scope& s) {
    const std::lock_guard held{mutex};
    for (const char* word : {"a", "b", "c"}) {
      s.launch([&, word] {
        EXPECT_FALSE(mutex.try_lock());
        const std::lock_guard lock{mutex};
        log(word);
      });
    }
    sleep_for(1s);
    s.cancel_children();
    sleep_for(1s);
    log("holder");
  });
  when_cancelled([&] {
    const std::lock_guard lock{mutex};
    log("cancelled");
  });
  EXPECT_EQ(log.text(), "holder a b c cancelled");
}

SIM_TEST(Mutexes, ReportMisuse) {
  Mutex mutex;
  EXPECT_THAT(outcome_of([&] { mutex.unlock(); }), HasSubstr("does not hold it"));
  const std::lock_guard held{mutex};
  EXPECT_THAT(outcome_of([&] { mutex.lock(); }), HasSubstr("locked twice"));
  EXPECT_FALSE(mutex.try_lock());
  EXPECT_THROW(spawn([&] { mutex.unlock(); }).await(), std::logic_error);

  SharedMutex shared;
  EXPECT_THROW(shared.unlock(), std::logic_error);
  EXPECT_THROW(shared.unlock_shared(), std::logic_error);
  const std::lock_guard writer{shared};
  EXPECT_THROW(shared.lock(), std::logic_error);
  EXPECT_THROW(shared.lock_shared(), std::logic_error);
}

SIM_TEST(Mutexes, StarveNobodyBehindAHolderThatLocksAgainAtOnce) {
  for (const bool holder_yields : {true, false}) {
    Mutex mutex;
    bool served = false;
    std::unique_lock held{mutex};
    const auto waiter = spawn([&] {
      const std::lock_guard lock{mutex};
      served = true;
    });
    yield();
    for (int turns = holder_yields ? 10 : 20'000; turns > 0 && !served; --turns) {
      held.unlock();
      held.lock();
      if (holder_yields) yield();
    }
    EXPECT_TRUE(served);
    held.unlock();
  }
}

SIM_TEST(SharedMutexes, AdmitReadersTogetherAndEverybodyInOrder) {
  SharedMutex mutex;
  Log log;
  const TimePoint start = now();
  const auto hold = [&](const std::string& name) {
    log(name + std::to_string((now() - start) / 1s));
    sleep_for(1s);
  };
  scope([&](Scope& s) {
    for (const char kind : std::string{"rrwrrww"}) {
      s.launch([&, kind] {
        if (kind == 'r') {
          const std::shared_lock lock{mutex};
          hold("r");
        } else {
          const std::unique_lock lock{mutex};
          hold("w");
        }
      });
    }
    yield();
    EXPECT_FALSE(mutex.try_lock_shared()) << "a reader overtook a writer";
    EXPECT_FALSE(mutex.try_lock());
  });
  EXPECT_EQ(log.text(), "r0 r0 w1 r2 r2 w3 w4");
}

SIM_TEST(ConditionVariables, WakeTheLongestLiveWaiterOrAllAndMayThenBeDestroyed) {
  Mutex mutex;
  auto changed = std::make_unique<ConditionVariable>();
  Log log;
  scope([&](Scope& s) {
    const auto waiter = [&](const std::string& name) {
      return s.launch([&, name] {
        std::unique_lock lock{mutex};
        log(name + ":" + outcome_of([&] { changed->wait(lock); }));
        EXPECT_THROW(mutex.lock(), std::logic_error) << "the mutex is not held again";
      });
    };
    const Job first = waiter("a");
    for (const char* name : {"b", "c", "d"}) waiter(name);
    sleep_for(1s);
    first.cancel();
    changed->notify_one();
    sleep_for(1s);
    log("all");
    changed->notify_all();
    changed.reset();
  });
  EXPECT_EQ(log.text(), "a:Cancelled b:returned all c:returned d:returned");
}

SIM_TEST(ConditionVariables, TimeOutWithTheLastAnswerAndNeedTheMutex) {
  Mutex mutex;
  ConditionVariable changed;
  bool ready = false;
  const auto is_ready = [&] { return ready; };
  const auto setter = spawn([&] {
    sleep_for(5s);
    const std::lock_guard lock{mutex};
    ready = true;
    changed.notify_one();
  });
  std::unique_lock lock{mutex};
  const TimePoint start = now();
  EXPECT_FALSE(changed.wait_for(lock, 1s, is_ready));
  EXPECT_FALSE(changed.wait_until(lock, start + 2s, is_ready));
  EXPECT_EQ(now() - start, 2s);
  EXPECT_TRUE(changed.wait_for(lock, 1h, is_ready));
  EXPECT_EQ(now() - start, 5s);
  EXPECT_TRUE(changed.wait_for(lock, 0s, is_ready));
  EXPECT_THROW(spawn([&] { changed.wait(lock); }).await(), std::logic_error);
  lock.unlock();
  EXPECT_THAT(outcome_of([&] { changed.wait(lock); }), HasSubstr("lock it first"));
}

SIM_TEST(Semaphores, ServeWaitersInOrderAndLoseNoPermit) {
  Semaphore semaphore{0};
  Log log;
  scope([&](Scope& s) {
    const auto waiter = [&](const std::string& name) {
      return s.launch([&, name] { log(name + ":" + outcome_of([&] { semaphore.acquire(); })); });
    };
    const Job a = waiter("a");
    const Job b = waiter("b");
    waiter("c");
    sleep_for(1s);
    a.cancel();
    semaphore.release();
    b.cancel();
    EXPECT_FALSE(semaphore.try_acquire()) << "a newcomer took a waiter's permit";
    semaphore.release(3);
  });
  EXPECT_EQ(log.text(), "a:Cancelled b:returned c:returned");
  when_cancelled([&] { EXPECT_EQ(outcome_of([&] { semaphore.acquire(); }), "Cancelled"); });
  const std::lock_guard permit{semaphore};
  EXPECT_EQ(semaphore.available(), 1);
}

TEST(Semaphores, RefuseBadCounts) {
  EXPECT_THROW(Semaphore{-1}, std::invalid_argument);
  Semaphore semaphore{1};
  EXPECT_THROW(semaphore.release(-1), std::logic_error);
  EXPECT_THROW(semaphore.release(PTRDIFF_MAX), std::logic_error);
  EXPECT_EQ(semaphore.available(), 1);
}

SIM_TEST(Barriers, CompleteEachPhaseBeforeAnyoneGoesOn) {
  Log log;
  Barrier barrier{3, [&] {
                    sleep_for(1s);
                    log("|");
                  }};
  scope([&](Scope& s) {
    for (const int phases : {1, 2, 3}) {
      s.launch([&, phases] {
        for (int phase = 0; phase < phases; ++phase) {
          log(std::to_string(phase));
          phases == 2 ? barrier.wait(barrier.arrive()) : barrier.arrive_and_wait();
        }
        barrier.arrive_and_drop();
      });
    }
  });
  EXPECT_EQ(log.text(), "0 0 0 | 1 1 | 2 | |");
  EXPECT_THAT(outcome_of([&] { barrier.arrive_and_wait(); }), HasSubstr("arrives once"));
  EXPECT_THROW(Barrier{-1}, std::invalid_argument);
}

SIM_TEST(Barriers, DoNotCountAnArrivalThatWasCancelled) {
  int phases = 0;
  Barrier barrier{3, [&] { ++phases; }};
  const auto arrive = [&] { barrier.arrive_and_wait(); };
  EXPECT_FALSE(try_with_timeout(1s, arrive));
  auto patient = spawn(arrive);
  auto cancelled = spawn(arrive);
  sleep_for(1s);
  cancelled.cancel();  // it is still listed when the next one arrives
  const auto token = barrier.arrive();
  EXPECT_FALSE(try_with_timeout(1s, [&] { barrier.wait(token); }));
  EXPECT_EQ(phases, 0);
  arrive();
  barrier.wait(token);
  patient.await();
  EXPECT_EQ(phases, 1);
}

SIM_TEST(Onces, PassAFailedCallOnAndLetWaitersGiveUp) {
  Once once;
  Log log;
  const auto slowly = [&](const std::string& name) {
    sleep_for(10s);
    if (name == "a") fail_with("failed");
    log(name + "-ran");
  };
  scope([&](Scope& s) {
    for (const std::string name : {"a", "b", "c"}) {
      s.launch([&, name] { log(name + ":" + outcome_of([&] { call_once(once, slowly, name); })); });
    }
    yield();
    EXPECT_FALSE(try_with_timeout(1s, [&] { once.call(slowly, "impatient"); }));
  });
  once.call(slowly, "late");
  EXPECT_EQ(log.text(), "a:failed b-ran b:returned c:returned");

  Once nested;
  EXPECT_THAT(outcome_of([&] { nested.call([&] { nested.call([] {}); }); }), HasSubstr("its own"));
}

TEST(Onces, RunAFunctionThatIsATask) {
  Once once;
  int runs = 0;
  const auto count = [&]() -> Task<> {
    ++runs;
    co_return;
  };
  once.call(count);
  once.call(count);
  EXPECT_EQ(runs, 1);
}

/// Destroys a primitive on which one fiber, or else the second of two, is waiting.
template <class Primitive>
void destroy_under(void (*wait)(Primitive&), auto... arguments) {
  sim::run([&] {
    auto primitive = std::make_unique<Primitive>(arguments...);
    const auto waiter = [&] { wait(*primitive); };
    const auto first = spawn(waiter);
    const auto second = spawn(waiter);
    sleep_for(1s);
    primitive.reset();
  });
}

TEST(PrimitivesDeathTest, AbortByNameWhenDestroyedWithWaiters) {
  const auto lock = [](auto& mutex) {
    mutex.lock();
    await_cancellation();
  };
  const auto wait_for_notice = [](ConditionVariable& changed) {
    Mutex mutex;
    std::unique_lock held{mutex};
    changed.wait(held);
  };
  EXPECT_DEATH(destroy_under<Channel<int>>([](auto& c) { c.send(1); }), "weft::Channel was");
  EXPECT_DEATH(destroy_under<Channel<int>>([](auto& c) { c.receive(); }), "weft::Channel was");
  EXPECT_DEATH(destroy_under<Mutex>(lock), "weft::Mutex was");
  EXPECT_DEATH(destroy_under<SharedMutex>(lock), "weft::SharedMutex was");
  EXPECT_DEATH(destroy_under<Semaphore>(lock, 1), "weft::Semaphore was");
  EXPECT_DEATH(destroy_under<ConditionVariable>(wait_for_notice), "weft::ConditionVariable was");
  EXPECT_DEATH(destroy_under<Barrier<>>([](auto& b) { b.arrive_and_wait(); }, 3), "weft::Barrier");
  EXPECT_DEATH(destroy_under<Once>([](auto& o) { o.call(await_cancellation); }), "weft::Once was");
}

}  // namespace
}  // namespace weft::test
