// Fibers that talk through channels share their workers with each other and with everything else.
#include <unistd.h>

#include <array>
#include <atomic>
#include <weft/dispatch/thread_pool.hpp>
#include <weft/net.hpp>
#include <weft/sync/channel.hpp>
#include <weft/sync/event.hpp>
#include <weft/sync/semaphore.hpp>

#include "support/environment.hpp"
#include "support/fibers.hpp"

namespace weft::test {
namespace {

TEST(Sharing, AWokenMigratingFiberDoesNotWaitForItsWakersComputation) {
  ThreadPool pool{{.core_threads = 2}};
  run(pool + Migrating{}, [&] {
    Channel<int> channel;
    std::atomic<int> received{0};
    const auto receiver = spawn([&] {
      for (const int number : channel) received = number;
    });
    for (int round = 1; round <= 20; ++round) {
      while (!channel.try_send(round)) sleep_for(100us);
      EXPECT_TRUE(hold_thread_until([&] { return received == round || held_back_by_tool(pool); }));
    }
  });
}

TEST(Sharing, ConsumersThatBeganByWaitingUseEveryWorker) {
  if (under_emulator()) GTEST_SKIP() << "a worker that waits for translation looks stuck";
  constexpr int consumers = 8;
  for (const Context& kind : {Context{Pinned{}}, Context{Migrating{}}}) {
    ThreadPool pool{{.core_threads = 2}};
    Channel<int> work;
    Semaphore started{0};
    std::atomic<int> working{0};
    run(pool + kind, [&] {
      scope([&](Scope& s) {
        for (int i = 0; i < consumers; ++i) {
          s.launch([&] {
            started.release();
            work.receive();
            ++working;
            EXPECT_TRUE(hold_thread_until([&] { return working >= 2 || held_back_by_tool(pool); }));
          });
          // One at a time: a worker that the kernel preempts looks stuck, and is given none.
          started.acquire();
          sleep_for(1ms);
        }
        work.close();
      });
    });
  }
}

TEST(Sharing, AChattyPairOnOneWorkerStarvesNothing) {
  for (const Context& kind : {Context{Pinned{}}, Context{Migrating{}}}) {
    ThreadPool pool{{.core_threads = 1}};
    std::array<int, 2> ends{};
    ASSERT_EQ(pipe(ends.data()), 0);
    Channel<int> ping;
    Channel<int> pong;
    Latch others{4};
    Event talking;
    const auto pair = spawn(pool + kind, [&] {
      scope([&](Scope& s) {
        s.launch([&] {
          for (const int number : ping) pong.send(number);
        });
        for (int trips = 0; !others.try_wait(); ++trips) {
          ping.send(trips);
          pong.receive();
          if (trips != 100) continue;
          s.launch([&] { others.count_down(); });
          s.launch([&] { sleep_for(1ms), others.count_down(); });
          s.launch([&] { talking.set(), wait_readable(ends[0]), others.count_down(); });
        }
        ping.close();
      });
    });
    talking.wait();
    run(pool, [&] { others.count_down(); });
    EXPECT_EQ(write(ends[1], "x", 1), 1);
    pair.job().join();
    EXPECT_TRUE(others.try_wait());
    for (const int end : ends) close(end);
  }
}

}  // namespace
}  // namespace weft::test
