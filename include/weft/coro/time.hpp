// Yielding and sleeping in a Task. Each is like its namesake in weft::, but is awaited.
#pragma once

#include <weft/coro/driver.hpp>
#include <weft/time/time.hpp>

namespace weft {

namespace detail {

// These two fill `room` in.
WEFT_HOT_API bool begin_sleeping(Caller, Operation& room, Duration);
WEFT_HOT_API bool begin_sleeping(Caller, Operation& room, TimePoint);

struct YieldWait : Wait {
  static bool begin(Caller caller) { return caller.suspend(Pause::yielding); }
};

template <class Limit>
struct SleepWait : Wait {
  explicit SleepWait(Limit end) noexcept : limit{end} {}
  bool begin(Caller caller) { return begin_sleeping(caller, room, limit); }

  Limit limit;
  Operation room;
};

}  // namespace detail

/// What a Task awaits where a fiber would block.
namespace co {

/// Lets other jobs run. Throws Cancelled.
[[nodiscard]] inline auto yield() { return detail::YieldWait{}; }

/// Waits for at least `duration`. With zero or less, it yields. Throws Cancelled.
[[nodiscard]] inline auto sleep_for(AnyDuration duration) {
  return detail::SleepWait{duration.get()};
}

/// Waits until now() has reached `time`. If it already has, it yields. Throws Cancelled.
[[nodiscard]] inline auto sleep_until(AnyTimePoint time) { return detail::SleepWait{time.get()}; }

/// Waits until the Task is cancelled, and throws Cancelled.
[[nodiscard]] inline auto await_cancellation() { return sleep_until(TimePoint::max()); }

}  // namespace co
}  // namespace weft
