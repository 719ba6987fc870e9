// Real monotonic time as a plain number. Virtual time is the business of time/.
#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>
#include <limits>

namespace weft::detail {

using Nanos = std::int64_t;

inline constexpr Nanos microsecond = 1'000;
inline constexpr Nanos millisecond = 1'000'000;
inline constexpr Nanos second = 1'000'000'000;
inline constexpr Nanos never = std::numeric_limits<Nanos>::max();

/// The same clock as std::chrono::steady_clock.
inline Nanos monotonic_now() noexcept {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * second + time.tv_nsec;
}

/// `start + delay`, saturating at `never`. `start` is not negative.
constexpr Nanos after(Nanos start, Nanos delay) noexcept {
  return delay > never - start ? never : start + delay;
}

constexpr timespec to_timespec(Nanos time) noexcept { return {time / second, time % second}; }

}  // namespace weft::detail
