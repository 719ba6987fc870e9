// Channels, select and locks, awaited.
#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "coro/tasks.hpp"
#include "support/environment.hpp"

namespace weft::test {
namespace {

struct Letter {
  std::string text;
};

TASK_TEST(TaskChannel, SendsCopiesMovesAndConversions) {
  Channel<std::string> words{4};
  const std::string kept(40, 'k');
  std::string moved(40, 'm');
  co_await co::send(words, kept);
  co_await co::send(words, std::ref(moved));
  co_await co::send(words, "literal");
  words.close();
  std::string all;
  while (const auto word = co_await co::receive(words)) all += word->front();
  EXPECT_EQ(all, "kml");
  EXPECT_EQ(kept.size(), 40U);

  Channel<Letter> letters{1};
  Letter letter{kept};
  co_await co::send(letters, std::ref(letter));
  EXPECT_EQ(letters.receive()->text, kept);
}

TASK_TEST(TaskChannel, AFailedSendLeavesTheValueWithTheCaller) {
  Channel<std::unique_ptr<int>> channel;
  auto value = std::make_unique<int>(1);
  const auto send = [&]() -> Task<> { co_await co::send(channel, std::ref(value)); };
  const bool sent = co_await co::try_with_timeout(1s, send);
  channel.close();
  const std::string closed = co_await awaited_outcome(send);
  EXPECT_FALSE(sent);
  EXPECT_THAT(closed, HasSubstr("closed"));
  EXPECT_NE(value, nullptr);
}

TASK_TEST(TaskChannel, AWaitingReceiverGetsTheCauseOfClosing) {
  Channel<int> channel;
  const Deferred<void> closer =
      spawn([&] { channel.close(std::make_exception_ptr(std::runtime_error{"cause"})); });
  const std::string outcome =
      co_await awaited_outcome([&]() -> Task<> { co_await co::receive(channel); });
  EXPECT_EQ(outcome, "cause");
}

Task<> select_in_each_way() {
  std::vector<Channel<int>> channels(10);
  const Deferred<void> sender = spawn([&] {
    for (const int n : {1, 7}) {
      sleep_for(1s);
      channels[std::size_t(n)].send(n);
    }
  });
  const auto value = [](std::optional<int> n) { return *n; };
  const int none =
      co_await co::select(on_receive(channels[1], value), otherwise([] { return -1; }));
  const int one =
      co_await co::select(on_receive(channels[0], value), on_receive(channels[1], value),
                          on_timeout(1h, [] { return -2; }));
  std::vector<decltype(on_receive(channels[0], value))> clauses;
  for (Channel<int>& channel : channels) clauses.push_back(on_receive(channel, value));
  const int seven = co_await co::select_fairly(clauses);
  const int late = co_await co::select(clauses, on_timeout(1s, [] { return -2; }));
  EXPECT_THAT((std::vector{none, one, seven, late}), testing::ElementsAre(-1, 1, 7, -2));
}

SIM_TEST(TaskSelect, WorksAsAJobAndInPlace) {
  spawn(select_in_each_way).await();
  await(select_in_each_way());
}

TASK_TEST(TaskLocks, AMutexBelongsToTheTaskAcrossEveryKindOfSuspension) {
  Mutex mutex;
  Log log;
  const auto hold = [&](const char* name) -> Task<> {
    const auto guard = co_await co::lock(mutex);
    co_await co::sleep_for(1s);
    sleep_for(1s);
    log(name);
    log(co_await awaited_outcome([&]() -> Task<> { auto again = co_await co::lock(mutex); }) ==
                "returned"
            ? "twice"
            : "once");
  };
  co_await co::scope([&](Scope& s) {
    s.launch([&] { return hold("a"); });
    s.launch([&] { return hold("b"); });
  });
  EXPECT_EQ(log.text(), "a once b once");
}

TASK_TEST(TaskLocks, ReadersShareAndAWriterWaits) {
  SharedMutex mutex;
  const TimePoint start = now();
  co_await co::scope([&](Scope& s) {
    for (int i = 0; i < 3; ++i) {
      s.launch([&]() -> Task<> {
        const auto guard = co_await co::lock_shared(mutex);
        co_await co::sleep_for(1s);
      });
    }
    s.launch([&]() -> Task<> {
      const auto guard = co_await co::lock(mutex);
      EXPECT_EQ(now() - start, 1s);
    });
  });
}

TASK_TEST(TaskLocks, AConditionWaitEndsWithTheMutexHeld) {
  Mutex mutex;
  ConditionVariable changed;
  int value = 0;
  const Deferred<void> writer = spawn([&] {
    for (int i = 0; i < 2; ++i) {
      sleep_for(1s);
      const std::lock_guard guard{mutex};
      ++value;
      changed.notify_one();
    }
  });
  auto guard = co_await co::lock(mutex);
  co_await co::wait(changed, guard, [&] { return value == 2; });
  EXPECT_EQ(value, 2);
  const bool third = co_await co::try_with_timeout(
      1s, [&] { return co::wait(changed, guard, [&] { return value == 3; }); });
  EXPECT_FALSE(third);
  EXPECT_NO_THROW(guard.unlock());
}

TASK_TEST(TaskLocks, WaitsForEachSignal) {
  Semaphore permits{0};
  Event event;
  Latch latch{1};
  Barrier barrier{2};
  const TimePoint start = now();
  const Deferred<void> signaller = spawn([&] {
    sleep_for(1s), permits.release();
    sleep_for(1s), event.set();
    sleep_for(1s), latch.count_down();
    sleep_for(1s), barrier.arrive_and_wait();
  });
  co_await co::acquire(permits);
  EXPECT_EQ(now() - start, 1s);
  co_await co::wait(event);
  EXPECT_EQ(now() - start, 2s);
  co_await co::wait(latch);
  EXPECT_EQ(now() - start, 3s);
  co_await co::arrive_and_wait(barrier);
  EXPECT_EQ(now() - start, 4s);
}

TEST(TaskLocks, TasksFibersAndAThreadExcludeEachOther) {
  const std::size_t rounds = scaled(5000);
  Mutex mutex;
  std::size_t count = 0;
  const auto add = [&] {
    for (std::size_t i = 0; i < rounds; ++i) {
      const std::lock_guard guard{mutex};
      ++count;
    }
  };
  scope([&](Scope& s) {
    for (const Context& affinity : {Context{Pinned{}}, Context{Migrating{}}}) {
      s.launch(affinity, add);
      s.launch(affinity, [&]() -> Task<> {
        for (std::size_t i = 0; i < rounds; ++i) {
          const auto guard = co_await co::lock(mutex);
          const std::size_t before = count;
          if (i % 16 == 0) co_await co::yield();
          count = before + 1;
        }
      });
    }
    add();
  });
  EXPECT_EQ(count, 5 * rounds);
}

}  // namespace
}  // namespace weft::test
