// Small tools for tests of order, failure and cancellation.
#pragma once

#include <gmock/gmock.h>

#include <chrono>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <weft/dispatch/dispatchers.hpp>
#include <weft/job/scope.hpp>
#include <weft/job/timeout.hpp>
#include <weft/sim/run.hpp>

/// A test whose body is a fiber under sim::run.
#define SIM_TEST(suite, name)                                 \
  struct suite##name {                                        \
    static void body();                                       \
  };                                                          \
  TEST(suite, name) { ::weft::sim::run(&suite##name::body); } \
  void suite##name::body()

#include "support/environment.hpp"

namespace weft::test {

using namespace std::chrono_literals;
using testing::HasSubstr;

/// Words in the order in which fibers and threads added them.
class Log {
 public:
  void operator()(const std::string& word) {
    const std::lock_guard lock{mutex_};
    text_ += (text_.empty() ? "" : " ") + word;
  }
  std::string text() const {
    const std::lock_guard lock{mutex_};
    return text_;
  }

 private:
  mutable std::mutex mutex_;
  std::string text_;
};

[[noreturn]] inline void fail_with(const std::string& message) {
  throw std::runtime_error{message};
}

/// "returned", the name of one of weft's exceptions, or any other's message.
inline std::string outcome_of(const std::function<void()>& code) {
  try {
    code();
    return "returned";
  } catch (const Cancelled&) {
    return "Cancelled";
  } catch (const TimeoutError&) {
    return "TimeoutError";
  } catch (const JobCancelledError&) {
    return "JobCancelledError";
  } catch (const std::exception& error) {
    return error.what();
  }
}

/// A handler that logs each failure as outcome_of() names it.
inline OnError errors_to(Log& log) {
  return {[&log](const std::exception_ptr& failure) {
    log(outcome_of([&] { std::rethrow_exception(failure); }));
  }};
}

/// Calls `action` when it is destroyed. Move-only, so a closure may capture it.
inline auto on_exit(std::function<void()> action) {
  struct Call {
    void operator()(const std::function<void()>* owned) const {
      (*owned)();
      delete owned;
    }
  };
  return std::unique_ptr<std::function<void()>, Call>{new std::function{std::move(action)}};
}

/// Runs `code` in a job that has just been cancelled.
inline void when_cancelled(const std::function<void()>& code) {
  const Deferred<void> job = spawn([&] {
    current_job().cancel();
    code();
  });
  job.job().join();
}

/// Waits until the caller is cancelled, and logs `word` as it unwinds.
[[noreturn]] inline void log_on_cancellation(Log& log, const std::string& word) {
  const auto note = on_exit([&] { log(word); });
  await_cancellation();
}

/// How far weft's clock moves during `code`.
inline Duration time_of(const std::function<void()>& code) {
  const TimePoint start = now();
  code();
  return now() - start;
}

/// Keeps the calling thread, without suspending, until `done`. False if that looks like a hang.
inline bool hold_thread_until(const std::function<bool()>& done) {
  const auto give_up = std::chrono::steady_clock::now() + 20s;
  while (!done()) {
    if (std::chrono::steady_clock::now() > give_up) return false;
    std::this_thread::sleep_for(50us);
  }
  return true;
}

/// The calling thread, asked afresh: a compiler may reuse an earlier std::this_thread::get_id().
[[gnu::noinline]] inline std::thread::id this_thread_id() {
  asm volatile("");
  return std::this_thread::get_id();
}

/// Sanitizers leave addresses of their own thread-local variables on stacks, so a Migrating fiber
/// stays. This says that another worker took one and sent it back. It is false without a sanitizer.
inline bool held_back_by_tool(const ThreadPool& pool) {
  static const bool instrumented = under_asan() || under_tsan();
  return instrumented && pool.counters().held_back != 0;
}

}  // namespace weft::test
