// Other libraries' awaitables and coroutines.
#include <gtest/gtest.h>

#include <coroutine>
#include <future>
#include <memory>
#include <thread>

#include "coro/tasks.hpp"

namespace weft::test {
namespace {

/// Resumes its caller on a new thread. It cannot be moved.
struct OnNewThread {
  explicit OnNewThread(std::jthread& room, bool throws = false) : thread{room}, fails{throws} {}
  OnNewThread(OnNewThread&&) = delete;

  static bool await_ready() { return false; }
  void await_suspend(std::coroutine_handle<> caller) {
    std::jthread& room = thread;
    room = std::jthread{[caller] { caller.resume(); }};
  }
  std::unique_ptr<int>&& await_resume() {
    if (fails) fail_with("foreign");
    return std::move(value);
  }

  std::jthread& thread;
  bool fails;
  std::unique_ptr<int> value = std::make_unique<int>(42);
};

struct Declines : std::suspend_always {
  static bool await_suspend(std::coroutine_handle<>) { return false; }
  int& await_resume() const { return *value; }
  int* value;
};

struct Transfers : std::suspend_always {
  static std::coroutine_handle<> await_suspend(std::coroutine_handle<> caller) { return caller; }
};

struct HasMemberOperator {
  Transfers operator co_await() const { return {}; }
};

struct HasFreeOperator {
  int value;
  friend Declines operator co_await(HasFreeOperator& self) { return {{}, &self.value}; }
};

struct Parks : std::suspend_always {
  void await_suspend(std::coroutine_handle<> caller) const { *parked = caller; }
  std::coroutine_handle<>* parked;
};

/// Another library's coroutine type.
struct Eager {
  struct promise_type {
    Eager get_return_object() { return {outcome.get_future()}; }
    static std::suspend_never initial_suspend() { return {}; }
    static std::suspend_never final_suspend() noexcept { return {}; }
    void return_value(int value) { outcome.set_value(value); }
    void unhandled_exception() { outcome.set_value(-1); }
    std::promise<int> outcome;
  };
  std::future<int> result;
};

void await_each_shape() {
  std::jthread thread;
  EXPECT_EQ(*await(OnNewThread{thread}), 42);
  EXPECT_EQ(outcome_of([&] { await(OnNewThread{thread, true}); }), "foreign");
  HasFreeOperator holder{1};
  EXPECT_EQ(&await(holder), &holder.value);
  await(HasMemberOperator{});
  await(std::suspend_never{});
  await(co::sleep_for(1us));
  EXPECT_EQ(await(after(1us, 3)), 3);
  EXPECT_EQ(await(spawn([] { return 4; })), 4);
}

TEST(Foreign, AFiberOrAThreadWaitsForAnyAwaitable) {
  await_each_shape();
  run(await_each_shape);
}

TEST(Foreign, ATaskComesBackToItsOwnThread) {
  spawn([]() -> Task<> {
    const std::thread::id home = this_thread_id();
    std::jthread thread;
    const auto value = co_await OnNewThread{thread};
    EXPECT_EQ(*value, 42);
    EXPECT_EQ(this_thread_id(), home);
  }).await();
}

SIM_TEST(Foreign, CancellationWaitsForAnAwaitableThatHasBegun) {
  Log log;
  std::coroutine_handle<> parked;
  const Parks parks{{}, &parked};
  Deferred<void> job = spawn([&]() -> Task<> {
    co_await parks;
    log("resumed");
    co_await parks;
    log("twice");
  });
  yield();
  job.cancel();
  sleep_for(1s);
  EXPECT_FALSE(job.job().is_completed());
  parked.resume();
  job.job().join();
  EXPECT_EQ(log.text(), "resumed");
}

SIM_TEST(Foreign, AnAwaitableThatDestroysItsCallerFailsTheWait) {
  std::coroutine_handle<> parked;
  Deferred<void> job = spawn([&] { await(Parks{{}, &parked}); });
  yield();
  parked.destroy();
  EXPECT_THAT(outcome_of([&] { job.await(); }), HasSubstr("dropped unresumed"));
}

Eager add_up(Deferred<int>& fiber) {
  const Job job = fiber.job();
  co_await job;
  const int first = co_await fiber;
  const int second = co_await after(1ms, 2);
  co_return first + second;
}

Eager catch_failure() {
  try {
    co_await fail_after(1ms, "task");
  } catch (const std::runtime_error& error) {
    co_return error.what() == std::string{"task"} ? 1 : 2;
  }
  co_return 0;
}

TEST(Foreign, AnotherLibrarysCoroutineAwaitsFibersAndTasks) {
  Deferred<int> fiber = spawn([] { return sleep_for(1ms), 40; });
  EXPECT_EQ(add_up(fiber).result.get(), 42);
  EXPECT_EQ(catch_failure().result.get(), 1);
}

SIM_TEST(Foreign, ItIsResumedEvenIfTheTaskNeverRuns) {
  Eager waiting = catch_failure();
  global_scope().cancel_children();
  sleep_for(1s);
  EXPECT_EQ(waiting.result.get(), 2);
}

}  // namespace
}  // namespace weft::test
