// Tools for tests whose code is a Task.
#pragma once

#include <string>
#include <weft/weft.hpp>

#include "support/fibers.hpp"

/// A test whose body is a Task, and a job of its own, under sim::run.
#define TASK_TEST(suite, name)                                          \
  struct suite##name {                                                  \
    static ::weft::Task<> body();                                       \
  };                                                                    \
  TEST(suite, name) {                                                   \
    ::weft::sim::run([] { ::weft::spawn(suite##name::body).await(); }); \
  }                                                                     \
  ::weft::Task<> suite##name::body()

namespace weft::test {

WEFT_BEGIN_COROUTINE_TEMPLATES

/// What outcome_of() says of awaiting the Task that `code` returns.
template <class F>
Task<std::string> awaited_outcome(F code) {
  std::exception_ptr error;
  try {
    co_await code();
  } catch (...) {
    error = std::current_exception();
  }
  co_return outcome_of([&] {
    if (error) std::rethrow_exception(error);
  });
}

WEFT_END_COROUTINE_TEMPLATES

inline Task<> log_when_unwound(Log& log, const char* word) {
  const auto note = on_exit([&] { log(word); });
  co_await co::await_cancellation();
}

inline Task<int> after(Duration delay, int value) {
  co_await co::sleep_for(delay);
  co_return value;
}

inline Task<> fail_after(Duration delay, const char* message) {
  co_await co::sleep_for(delay);
  fail_with(message);
}

}  // namespace weft::test
