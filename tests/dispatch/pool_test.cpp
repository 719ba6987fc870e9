// Pools: their size, their threads' lives, and shutting down.
#include <sched.h>

#include <cstdlib>
#include <set>
#include <system_error>
#include <weft/weft.hpp>

#include "support/environment.hpp"
#include "support/fibers.hpp"
#include "support/new_process.hpp"
#include "support/process.hpp"
#include "support/thread_limit.hpp"

namespace weft::test {
namespace {

/// Returns the threads of `count` fibers, each of which has kept its own until all had one.
std::set<std::thread::id> occupy(Dispatcher& pool, std::size_t count) {
  std::vector<std::thread::id> threads(count);
  std::atomic<std::size_t> running{0};
  scope([&](Scope& s) {
    for (std::thread::id& thread : threads) {
      s.launch(pool, [&] {
        thread = this_thread_id();
        ++running;
        EXPECT_TRUE(hold_thread_until([&] { return running == count; }));
      });
    }
  });
  return {threads.begin(), threads.end()};
}

TEST(CpuPool, HasOneWorkerForEachCpuInTheAffinityMask) {
  in_new_process([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    unsetenv("WEFT_WORKERS");
    EXPECT_EQ(dispatchers::cpu().options().max_threads, 1U);
  });
}

TEST(CpuPool, RejectsABadWorkerCountAndWorksOnceItIsMended) {
  in_new_process([] {
    for (const char* bad : {"0", "-2", "many", "3x"}) {
      setenv("WEFT_WORKERS", bad, 1);
      EXPECT_THAT(outcome_of([] { run([] {}); }), HasSubstr("WEFT_WORKERS"));
      EXPECT_THAT(outcome_of([] { spawn([] {}).await(); }), HasSubstr("WEFT_WORKERS"));
    }
    setenv("WEFT_WORKERS", "3", 1);
    EXPECT_EQ(occupy(dispatchers::cpu(), 3).size(), 3U);
  });
}

TEST(IoPool, GrowsToSixtyFourThreadsAndTakesNoneFromTheCpuPool) {
  EXPECT_GE(dispatchers::io().options().max_threads, 64U);
  const auto cpu = occupy(dispatchers::cpu(), dispatchers::cpu().options().max_threads);
  const auto io = run([] { return occupy(dispatchers::io(), 64); });
  EXPECT_EQ(io.size(), 64U);
  EXPECT_TRUE(std::ranges::none_of(cpu, [&](auto thread) { return io.contains(thread); }));
  EXPECT_TRUE(shutdown(20s));
}

TEST(ThreadPools, RejectBadOptionsByName) {
  const auto error_of = [](const ThreadPool::Options& options) {
    return outcome_of([&] { const ThreadPool pool{options}; });
  };
  EXPECT_THAT(error_of({.core_threads = 3, .max_threads = 2}), HasSubstr("core_threads (3)"));
  EXPECT_THAT(error_of({.max_threads = SIZE_MAX}), HasSubstr("max_threads"));
  EXPECT_THAT(error_of({.keep_alive = -1s}), HasSubstr("keep_alive"));
}

TEST(ThreadPools, GrowWhenWorkWaitsAndRetireToTheirCore) {
  ThreadPool pool{{.core_threads = 2, .max_threads = 5, .keep_alive = 5ms}};
  EXPECT_EQ(pool.counters().threads, 0U);
  for (const bool from_inside : {false, true}) {
    const auto fill = [&] { return occupy(pool, 5).size(); };
    EXPECT_EQ(from_inside ? run(pool, fill) : fill(), 5U);
    EXPECT_TRUE(hold_thread_until([&] { return pool.counters().threads == 2; }));
  }
  sleep_for(20ms);
  EXPECT_EQ(pool.counters().threads, 2U);
}

TEST(ThreadPools, NeverGoAboveTheirMaximum) {
  ThreadPool pool{{.core_threads = 1, .max_threads = 3}};
  std::vector<std::thread::id> threads(30);
  run(pool, [&] {
    parallel_for(threads, threads.size(), [](std::thread::id& thread) {
      thread = this_thread_id();
      std::this_thread::sleep_for(500us);
    });
  });
  EXPECT_LE(std::set(threads.begin(), threads.end()).size(), 3U);
}

TEST(ThreadPools, KeepAThreadThatAFiberIsPinnedTo) {
  ThreadPool pool{{.core_threads = 1, .max_threads = 4, .keep_alive = 0s}};
  run(pool, [] {
    parallel_for(4, 4, [](std::size_t) {
      const auto home = this_thread_id();
      sleep_for(30ms);
      EXPECT_EQ(this_thread_id(), home);
    });
  });
}

TEST(ThreadPools, WaitForTheirFibersWhenDestroyedAndLeaveNoThread) {
  run([] { with_timeout(1h, [] { sleep_for(1ms); }); });  // starts the threads that stay
  const std::size_t threads_before = thread_count();
  std::atomic<int> finished{0};
  {
    ThreadPool pool{{.core_threads = 3}};
    for (int i = 0; i < 20; ++i) {
      global_scope().launch(i % 2 == 0 ? pool + Pinned{} : pool + Migrating{}, [&] {
        sleep_for(5ms);
        spawn([&] { ++finished; }).await();
      });
    }
  }
  EXPECT_EQ(finished, 20);
  EXPECT_TRUE(hold_thread_until([&] { return thread_count() <= threads_before; }));
}

TEST(ThreadPools, MayBeDestroyedAsSoonAsTheirLastFiberIsAwaited) {
  run([] {
    for (std::size_t i = 0; i < scaled(60); ++i) {
      ThreadPool pool{{.core_threads = 1, .max_threads = 1 + i % 3}};
      ASSERT_EQ(with_context(pool, [&] { return spawn([&] { return i; }).await(); }), i);
    }
  });
}

TEST(ThreadPools, OfOneStartOutsideWorkInTheOrderSent) {
  ThreadPool one{{.core_threads = 1}};
  std::vector<std::size_t> started;
  const std::size_t count = scaled_fibers(4000);
  scope([&](Scope& s) {
    for (std::size_t i = 0; i < count; ++i) {
      s.launch(one, [&, i] {
        started.push_back(i);
        if (i % 3 == 0) spawn(yield).await();
      });
    }
  });
  EXPECT_EQ(started.size(), count);
  EXPECT_TRUE(std::ranges::is_sorted(started));
}

TEST(RunningOutOfThreads, FailsTheJobByNameAndTheRuntimeGoesOn) {
  if (under_asan() || under_tsan()) GTEST_SKIP() << "the tool cannot survive the failed start";
  ASSERT_TRUE(shutdown(20s));
  Log log;
  {
    const auto limit = forbid_new_threads();
    auto job = spawn([&, capture = on_exit([&] { log("freed"); })] { log("ran"); });
    EXPECT_THAT([&] { job.await(); },
                testing::ThrowsMessage<std::system_error>(HasSubstr("RLIMIT_NPROC")));
    EXPECT_THAT(outcome_of([] { with_timeout(1h, await_cancellation); }),
                HasSubstr("RLIMIT_NPROC"));
  }
  run([&] { log("recovered"); });
  EXPECT_EQ(log.text(), "freed recovered");
}

TEST(RunningOutOfThreads, LeavesTheWorkToThePoolsOtherThreadsAndLetsItGrowLater) {
  if (under_asan() || under_tsan()) GTEST_SKIP() << "the tool cannot survive the failed start";
  ASSERT_TRUE(shutdown(20s));
  for (const bool has_background_thread : {false, true}) {
    if (has_background_thread) try_with_timeout(100us, await_cancellation);
    ThreadPool pool{{.core_threads = 4}};
    std::atomic<int> ran{0};
    run(pool, [&] {
      const auto limit = forbid_new_threads();
      parallel_for(100, 100, [&](std::size_t) {
        yield();
        ++ran;
      });
    });
    EXPECT_EQ(ran, 100);
    EXPECT_EQ(occupy(pool, 4).size(), 4U);
  }
}

TEST(Shutdown, CancelsTheGlobalScopeStopsTheThreadsAndLetsThemStartAgain) {
  Log log;
  Event started;
  global_scope().launch([&] {
    const auto clean_up = on_exit([&] { with_context(dispatchers::io(), [&] { log("saved"); }); });
    started.set();
    await_cancellation();
  });
  started.wait();
  EXPECT_TRUE(shutdown(20s));
  EXPECT_EQ(dispatchers::cpu().counters().threads + dispatchers::io().counters().threads, 0U);
  run([&] { log("again"); });
  EXPECT_EQ(log.text(), "saved again");
}

TEST(Shutdown, ReturnsWhileABlockingCallIsStuckAndNamesIt) {
  std::atomic<bool> released{false};
  Event started;
  global_scope().launch(dispatchers::io() + Name{"dns lookup"}, [&] {
    started.set();
    EXPECT_TRUE(hold_thread_until([&] { return released.load(); }));
  });
  started.wait();
  testing::internal::CaptureStderr();
  EXPECT_FALSE(shutdown(20ms));
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("fiber \"dns lookup\""));
  released = true;
  EXPECT_TRUE(shutdown(20s));
}

TEST(Shutdown, RefusesToWaitForItsCaller) {
  EXPECT_THAT(outcome_of([] { run([] { shutdown(1s); }); }), HasSubstr("plain thread"));
}

}  // namespace
}  // namespace weft::test
