// Tasks on real threads: where they run, what travels with them, and what they cost.
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <atomic>
#include <cerrno>
#include <cfenv>
#include <optional>
#include <random>
#include <system_error>
#include <thread>
#include <vector>

#include "coro/tasks.hpp"
#include "support/environment.hpp"
#include "support/new_process.hpp"
#include "support/process.hpp"

namespace weft::test {
namespace {

/// Runs each stretch on a thread of its own, until it is told to refuse.
class ThreadPerStretch final : public Dispatcher {
 public:
  ~ThreadPerStretch() override {
    const std::lock_guard lock{mutex_};
    threads_.clear();
  }

  void dispatch(Runnable work) override {
    if (refuses) fail_with("refused");
    const std::lock_guard lock{mutex_};
    threads_.emplace_back(std::move(work));
  }

  std::atomic<bool> refuses{false};

 private:
  std::mutex mutex_;
  std::vector<std::jthread> threads_;
};

[[gnu::noinline]] int& fresh_errno() {
  asm volatile("");
  return errno;
}

// Mixes every way of suspending, and checks what belongs to the Task after each.
Task<> keep_own_state(int id, int rounds) {
  static FiberLocal<int> local;
  const int rounding = id % 2 == 0 ? FE_UPWARD : FE_DOWNWARD;
  EXPECT_EQ(std::fegetround(), FE_TONEAREST);
  EXPECT_EQ(*local, 0);
  std::fesetround(rounding);
  *local = id;
  for (int round = 0; round < rounds; ++round) {
    fresh_errno() = id;
    if (round % 4 == 0) co_await co::yield();
    if (round % 4 == 1) co_await co::sleep_for(10us);
    if (round % 4 == 2) sleep_for(10us);
    if (round % 4 == 3) {
      Deferred<int> child = spawn([] { return after(0s, 1); });
      fresh_errno() = id;
      co_await child;
    }
    EXPECT_EQ(fresh_errno(), id);
    EXPECT_EQ(std::fegetround(), rounding);
    EXPECT_EQ(*local, id);
  }
}

void run_state_keepers(const Context& context, int rounds = 40) {
  scope([&](Scope& s) {
    for (int id = 1; id <= 8; ++id) s.launch(context, [=] { return keep_own_state(id, rounds); });
  });
}

TEST(TaskThreads, KeepsItsOwnStateOnEachDispatcher) {
  run_state_keepers(dispatchers::cpu());
  run_state_keepers(dispatchers::cpu() + Migrating{});
  run_state_keepers(dispatchers::io());
  run_state_keepers(dispatchers::unconfined());
  LimitedDispatcher limited{dispatchers::cpu(), 2};
  run_state_keepers(limited);
  run_state_keepers(limited + Migrating{});
  EventLoop loop;
  run_state_keepers(loop);
  run([] { run_state_keepers(dispatchers::main_thread()); });
  ThreadPerStretch custom;
  run_state_keepers(custom, 4);
}

// An awaited child that has not started takes over its parent's stack, and a wait may follow.
TEST(TaskThreads, AwaitsATreeOfTasksAndFibers) {
  struct Tree {
    static Task<long> count(int height) {
      if (height == 0) co_return 1;
      auto task = spawn([=] { return count(height - 1); });
      auto fiber = spawn([=] { return await(count(height - 1)); });
      if (height % 3 == 0) co_await co::yield();
      const long first = co_await fiber;
      co_return first + co_await task;
    }
  };
  EXPECT_EQ(spawn([] { return Tree::count(9); }).await(), 512);
  EXPECT_EQ(spawn(Migrating{}, [] { return Tree::count(9); }).await(), 512);
}

TEST(TaskThreads, StaysOnItsThreadByDefault) {
  run([] {
    scope([](Scope& s) {
      for (int i = 0; i < 16; ++i) {
        s.launch([]() -> Task<> {
          const std::thread::id home = this_thread_id();
          for (int round = 0; round < 20; ++round) {
            const auto there = co_await co::with_context(dispatchers::io(), this_thread_id);
            EXPECT_NE(there, home);
            EXPECT_EQ(this_thread_id(), home);
          }
        });
      }
    });
  });
}

// A hog keeps the Task's thread busy, so that the other worker takes the Task.
TEST(TaskThreads, AMigratingTaskMovesAndItsPoolStillDrains) {
  ThreadPool pool{{.core_threads = 2}};
  const auto moves = [&](bool blocks) -> Task<bool> {
    for (int attempt = 0; attempt < 4000; ++attempt) {
      const std::size_t before = pool.counters().migrations;
      std::atomic<bool> resumed{false};
      const Deferred<void> hog = spawn(Pinned{}, [&] {
        const auto give_up = std::chrono::steady_clock::now() + 5ms;
        while (!resumed && std::chrono::steady_clock::now() < give_up) std::this_thread::yield();
      });
      const int home = gettid();
      if (blocks) {
        yield();
      } else {
        co_await co::yield();
      }
      resumed = true;
      if (gettid() != home) co_return !blocks || pool.counters().migrations > before;
      if (blocks && held_back_by_tool(pool)) co_return true;
    }
    co_return false;
  };
  EXPECT_TRUE(spawn(pool + Migrating{}, [&] { return moves(false); }).await());
  EXPECT_TRUE(spawn(pool + Migrating{}, [&] { return moves(true); }).await());
}

TEST(TaskThreads, APoolsDestructorWaitsForASuspendedTask) {
  std::atomic<bool> ended{false};
  {
    ThreadPool pool{{.core_threads = 2}};
    global_scope().launch(pool, [&]() -> Task<> {
      co_await co::sleep_for(30ms);
      ended = true;
    });
  }
  EXPECT_TRUE(ended);
}

TEST(TaskThreads, StretchesOnALimitOfOneNeverOverlap) {
  LimitedDispatcher serial{dispatchers::cpu(), 1};
  int unguarded = 0;
  scope([&](Scope& s) {
    for (int i = 0; i < 8; ++i) {
      s.launch(serial + Migrating{}, [&]() -> Task<> {
        for (int round = 0; round < 500; ++round) {
          ++unguarded;
          co_await co::yield();
        }
      });
    }
  });
  EXPECT_EQ(unguarded, 4000);
}

TEST(TaskThreads, ARefusedResumeFailsTheJobAndUnwindsIt) {
  ThreadPerStretch custom;
  Log log;
  Deferred<void> job = spawn(custom, [&]() -> Task<> {
    const auto note = on_exit([&] { log("unwound"); });
    custom.refuses = true;
    co_await co::yield();
    log("went on");
  });
  EXPECT_EQ(outcome_of([&] { job.await(); }), "refused");
  EXPECT_EQ(log.text(), "unwound");
}

TEST(TaskThreads, AResumeWithNoStackFailsTheJobAndUnwindsItLater) {
  if (under_asan() || under_tsan() || under_emulator()) GTEST_SKIP() << "the tool needs the room";
  in_new_process([] {
    constexpr std::size_t huge = std::size_t{1} << 30;
    EventLoop loop;
    Channel<int> wake_up{1};
    Log log;
    run(dispatchers::io(), [] { with_timeout(1h, [] { sleep_for(1ms); }); });  // starts the threads
    Deferred<void> task = spawn(loop + StackSize{huge}, [&]() -> Task<> {
      const auto note = on_exit([&] { log("unwound"); });
      co_await co::receive(wake_up);
    });
    loop.run_pending();
    const rlimit limit{address_space_bytes() + huge / 2, RLIM_INFINITY};
    ASSERT_EQ(setrlimit(RLIMIT_AS, &limit), 0);
    const Deferred<void> hog = spawn(loop + StackSize{huge}, await_cancellation);
    loop.run_pending();
    wake_up.send(1);
    loop.run_pending();
    EXPECT_TRUE(task.job().is_cancelled());
    sleep_for(5ms);
    EXPECT_EQ(log.text(), "");
    const rlimit none{RLIM_INFINITY, RLIM_INFINITY};
    ASSERT_EQ(setrlimit(RLIMIT_AS, &none), 0);
    EXPECT_THAT([&] { task.await(); }, testing::Throws<std::system_error>());
    EXPECT_EQ(log.text(), "unwound");
  });
}

TEST(TaskThreads, ASuspendedTaskHoldsNoStack) {
  if (under_emulator()) GTEST_SKIP() << "the emulator's memory is counted too";
  constexpr std::size_t count = 20'000;
  Latch arrived{count};
  run([&] {
    scope([&](Scope& s) {
      const std::size_t before = address_space_bytes();
      for (std::size_t i = 0; i < count; ++i) {
        s.launch([&]() -> Task<> {
          co_await co::with_timeout(1h, [&]() -> Task<> {
            arrived.count_down();
            co_await co::yield();
            co_await co::select(on_cancel([] {}));
          });
        });
      }
      arrived.wait();
      // So many stacks would take 6 GiB of it. The allowance is for workers and their heaps.
      EXPECT_LT(address_space_bytes(), before + (std::size_t{2} << 30));
      s.cancel_children();
    });
  });
}

TEST(TaskThreads, AFiberATaskAndAThreadShareAChannel) {
  const long count = static_cast<long>(scaled(10'000));
  for (const std::size_t capacity : {0UL, 4UL}) {
    Channel<std::unique_ptr<long>> channel{capacity};
    std::atomic<long> sum{0};
    const auto produce = [&] {
      for (long n = 1; n <= count; ++n) channel.send(std::make_unique<long>(n));
    };
    const auto consume = [&] {
      for (const auto& n : channel) sum += *n;
    };
    scope([&](Scope& consumers) {
      const std::jthread consumer{consume};
      consumers.launch(consume);
      for (const Context& affinity : {Context{Pinned{}}, Context{Migrating{}}}) {
        consumers.launch(affinity, [&]() -> Task<> {
          while (const auto n = co_await co::receive(channel)) sum += **n;
        });
      }
      scope([&](Scope& producers) {
        producers.launch(produce);
        producers.launch([&]() -> Task<> {
          for (long n = 1; n <= count; ++n) co_await co::send(channel, std::make_unique<long>(n));
        });
        produce();
      });
      channel.close();
    });
    EXPECT_EQ(sum, 3 * count * (count + 1) / 2);
  }
}

TEST(TaskThreads, RacingTimeoutsAndCancellationsLoseNoMessage) {
  std::mt19937_64 random{seed()};
  const auto soon = [&] { return std::chrono::nanoseconds{1000 + random() % 50'000}; };
  Channel<int> channel{1};
  std::atomic<long> balance{0};
  for (std::size_t round = 0; round < scaled(400); ++round) {
    scope([&](Scope& s) {
      for (const Context& affinity : {Context{Pinned{}}, Context{Migrating{}}}) {
        s.launch(affinity, [&, limit = soon()]() -> Task<> {
          while (true) {
            co_await co::try_with_timeout(limit, [&]() -> Task<> {
              co_await co::send(channel, 1);
              ++balance;
            });
          }
        });
        s.launch(affinity, [&, limit = soon()]() -> Task<> {
          while (true) {
            co_await co::select(on_receive(channel, [&](auto) { --balance; }),
                                on_timeout(limit, [] {}));
          }
        });
      }
      sleep_for(4 * soon());
      s.cancel_children();
    });
    ASSERT_EQ(balance, static_cast<long>(channel.size()));
  }
}

}  // namespace
}  // namespace weft::test
