// Work is never lost, starved or stranded behind a busy worker.
#include <set>
#include <vector>
#include <weft/weft.hpp>

#include "support/environment.hpp"
#include "support/fibers.hpp"

namespace weft::test {
namespace {

void expect_to_see(const std::atomic<bool>& flag) {
  EXPECT_TRUE(hold_thread_until([&] { return flag.load(); }));
}

/// Waits until another worker has taken `count` fibers. It serves each, unless a stale word on a
/// recycled stack points into the busy thread: then it has to send that one back, and counts it.
void expect_served(const std::atomic<int>& served, int count, const ThreadPool& pool) {
  const auto held_back = [&] { return static_cast<int>(pool.counters().held_back); };
  EXPECT_TRUE(hold_thread_until([&] { return served + held_back() >= count; }))
      << served << " were served, and " << held_back() << " held back";
}

TEST(Scheduling, RunsEachJobThatArrivesAsTheWorkersFallAsleep) {
  std::mt19937_64 random{seed()};
  const std::size_t count = scaled(100'000);
  std::size_t ran = 0;
  for (std::size_t i = 0; i < count; ++i) {
    // Most pauses are none, since a worker soon stops spinning unless work keeps coming.
    const TimePoint until = now() + (random() % 16 == 0 ? random() % 80'000 : 0) * 1ns;
    while (now() < until) continue;
    spawn([&] { ++ran; }).await();
  }
  EXPECT_EQ(ran, count);
}

TEST(Scheduling, GivesASpawnedFiberToAnIdleWorkerWhileItsParentComputes) {
  ThreadPool pool{{.core_threads = 2}};
  for (int round = 0; round < 20; ++round) {
    run(pool, [&] {
      sleep_for(round * 100us);  // the other worker is ever more deeply asleep
      std::atomic<bool> ran{false};
      const auto child = spawn([&] { ran = true; });
      expect_to_see(ran);
    });
  }
}

TEST(Scheduling, GivesAWokenMigratingFiberToAnIdleWorkerWhileItsWakerComputes) {
  for (int round = 0; round < 20; ++round) {
    ThreadPool pool{{.core_threads = 2}};
    run(pool, [&] {
      std::atomic<int> served{0};
      Event event;
      const auto sleeper = spawn(Migrating{}, [&] {
        event.wait();
        ++served;
      });
      sleep_for(round * 100us);
      event.set();
      expect_served(served, 1, pool);
    });
  }
}

TEST(Scheduling, SpreadsPinnedConsumersThatBeginByWaitingOverAllWorkers) {
  if (under_emulator()) GTEST_SKIP() << "a worker that waits for translation looks stuck";
  for (const std::size_t workers : {2U, 4U}) {
    ThreadPool pool{{.core_threads = workers}};
    std::array<std::thread::id, 8> homes;
    Latch waiting{homes.size()};
    Event work;
    run(pool, [&] {
      scope([&](Scope& s) {
        for (std::thread::id& home : homes) {
          s.launch([&] {
            waiting.count_down();
            work.wait();
            home = this_thread_id();
          });
        }
        waiting.wait();
        work.set();
      });
    });
    EXPECT_EQ(std::set(homes.begin(), homes.end()).size(), workers);
  }
}

TEST(Scheduling, WakesACrowdOnOtherWorkersInTheOrderInWhichItWaited) {
  constexpr int count = 500;
  std::array pools{ThreadPool{{.core_threads = 1}}, ThreadPool{{.core_threads = 1}}};
  std::array<std::vector<int>, 2> waited;
  std::array<std::vector<int>, 2> woken;
  std::mt19937_64 random{seed()};
  Event start;
  scope([&](Scope& s) {
    for (int i = 0, side = 0; i < count; ++i) {
      if (random() % 50 == 0) side = 1 - side;
      waited[side].push_back(i);
      s.launch(pools[side], [&, i, side] {
        start.wait();
        woken[side].push_back(i);
      });
      run(pools[side], [] {});  // which starts only once that fiber waits
    }
    start.set();
  });
  EXPECT_EQ(woken, waited);
}

TEST(Scheduling, WakesEarlierWaitersBeforeOneThatRunsInItsWaker) {
  ThreadPool one{{.core_threads = 1}};
  Event start;
  std::atomic<bool> ran{false};
  auto earlier = spawn(one, [&] { start.wait(), ran = true; });
  run(one, [] {});
  auto later = spawn(dispatchers::unconfined(), [&] { start.wait(), expect_to_see(ran); });
  start.set();
  earlier.await();
  later.await();
}

/// On one worker, `hog` keeps it busy until it is cancelled. Every other kind of work has to run.
void expect_progress_beside(const std::function<void(Scope&)>& hog) {
  ThreadPool one{{.core_threads = 1}};
  for (const Context& context : {one + Pinned{}, one + Migrating{}}) {
    Latch served{5};
    Event hogging;
    Event from_outside;
    OwnedScope owned{context};
    const auto after = [&](std::function<void()> wait) {
      owned.launch([&served, wait = std::move(wait)] {
        wait();
        served.count_down();
      });
    };
    owned.launch([&] {
      after([] {});
      after([] { sleep_for(1ms); });
      after([&] { from_outside.wait(); });
      after([] {
        for (int i = 0; i < 20; ++i) yield();
      });
      owned.launch([&] {
        hogging.set();
        scope(hog);
      });
    });
    hogging.wait();
    after([] {});
    from_outside.set();
    EXPECT_TRUE(try_with_timeout(20s, [&] { served.wait(); }));
  }
}

void launch_a_successor(Scope& s) {
  s.launch([&s] { launch_a_successor(s); });
}

TEST(Starvation, SparesEverythingBesideAChainOfLaunches) {
  expect_progress_beside(launch_a_successor);
}

TEST(Starvation, SparesEverythingBesideALoopThatSpawnsAndAwaits) {
  expect_progress_beside([](Scope&) {
    while (true) spawn([] {}).await();
  });
}

TEST(Starvation, SparesEverythingBesideALoopThatYields) {
  expect_progress_beside([](Scope&) {
    while (true) yield();
  });
}

TEST(StuckWorkers, DelayNeitherUnstartedNorMigratingFibersNorTheirTimers) {
  constexpr int count = 16;
  for (const bool others_are_busy : {false, true}) {
    ThreadPool pool{{.core_threads = 2}};
    std::atomic<int> served{0};
    run(pool + Migrating{}, [&] {
      const auto busy = spawn([&] {
        while (others_are_busy) yield();
      });
      const TimePoint due = now() + 5ms;
      scope([&](Scope& s) {
        for (int i = 0; i < count; ++i) {
          s.launch([&, i] {
            sleep_until(due + i / 2 * 200us);
            ++served;
          });
          s.launch([&] {
            try_with_deadline(due + 1ms, await_cancellation);
            ++served;
          });
        }
        sleep_until(due);
        for (int i = 0; i < count; ++i) s.launch(Pinned{}, [&] { ++served; });
        expect_served(served, 3 * count, pool);
      });
    });
  }
}

TEST(StuckWorkers, DelayNoMigratingFiberThatGivesUpOnAwaitingTheCulprit) {
  ThreadPool pool{{.core_threads = 2}};
  std::atomic<int> served{0};
  run(pool + Migrating{}, [&] {
    const auto busy = spawn([&] {  // keeps the other worker from stealing the culprit
      while (served == 0) yield();
    });
    sleep_for(1ms);
    try_with_timeout(50ms, [&] {
      auto culprit = spawn([&] { expect_served(served, 1, pool); });
      const auto giving_up = on_exit([&] { ++served; });
      culprit.await();
    });
  });
}

TEST(StuckWorkers, DelayNoOutsideWork) {
  ThreadPool pool{{.core_threads = 2}};
  std::atomic<bool> served{false};
  Event stuck;
  const auto blocker = spawn(pool, [&] {
    sleep_for(1ms);
    stuck.set();
    expect_to_see(served);
  });
  stuck.wait();
  run(pool, [] { parallel_for(50, 50, [](std::size_t) { sleep_for(1ms); }); });
  served = true;
}

}  // namespace
}  // namespace weft::test
