// A program of its own, so that no other test has left memory to give back.
#include <sys/resource.h>

#include <weft/weft.hpp>

#include "support/environment.hpp"
#include "support/fibers.hpp"

namespace weft::test {
namespace {

struct Activity {
  long sleeps;
  Duration cpu_time;
};

Activity process_activity() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return {usage.ru_nvcsw, (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1s +
                              (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1us};
}

TEST(IdleRuntime, WithFibersWaitingOnTimersAndEventsNeverWakes) {
  if (under_tsan() || under_emulator()) GTEST_SKIP() << "the tool has a thread that wakes";
  Event never;
  OwnedScope waiters;
  for (const Context& context :
       {Context{Pinned{}}, Context{Migrating{}}, Context{dispatchers::io()}}) {
    waiters.launch(context, [&] { never.wait(); });
    waiters.launch(context, [] { sleep_for(1h); });
    waiters.launch(context, [&] { with_timeout(1h, [&] { never.wait(); }); });
  }

  // Free stacks are given back during the first seconds.
  constexpr Duration window = 2s;
  bool silent = false;
  for (int i = 0; i < 10 && !silent; ++i) {
    const Activity before = process_activity();
    std::this_thread::sleep_for(window);
    const Activity after = process_activity();
    silent = after.sleeps - before.sleeps <= 1 && after.cpu_time - before.cpu_time < window / 1000;
  }
  EXPECT_TRUE(silent);
}

TEST(IdleRuntime, GivesStacksBackThoughAHeartbeatKeepsWakingItsWorker) {
  ThreadPool one{{.core_threads = 1}};
  const auto heartbeat = spawn(one, [] {
    while (true) sleep_for(100ms);
  });
  run(one, [] {
    Latch all{200};
    parallel_for(200, 200, [&](std::size_t) { all.count_down(), all.wait(); });
  });
  EXPECT_GE(one.counters().young_stacks, 100U);
  EXPECT_TRUE(hold_thread_until([&] { return one.counters().young_stacks < 10; }));
}

}  // namespace
}  // namespace weft::test
