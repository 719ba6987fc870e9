// A point in time as something to wait for.
#pragma once

#include "time/timers.hpp"
#include "wait/source.hpp"

namespace weft::detail {

/// Operation::value is the deadline.
struct Alarm {
  static constexpr const char* name = "sleep";
  static bool attempt(Thread& thread, Operation& operation) noexcept {
    return now_on(thread) >= operation.value;
  }
  static bool enlist(Thread&, WaitNode&);
  static void withdraw(Thread&, WaitNode&) noexcept;
};

/// An alarm whose deadline the caller has just found to be ahead, which saves reading the clock.
struct FutureAlarm : Alarm {
  static bool attempt(Thread&, Operation&) noexcept { return false; }
};

/// Sleeps, ever longer, until `done` returns true or the real clock reaches `deadline`, and returns
/// the last answer. It cannot be cancelled. It is for tearing down, where nothing sends a wake-up.
bool poll_until(bool (*done)(void*), void* subject, Nanos deadline = never);

}  // namespace weft::detail
