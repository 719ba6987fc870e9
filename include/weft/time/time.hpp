// Clocks and sleeping.
#pragma once

#include <chrono>
#include <type_traits>
#include <weft/base/export.hpp>
#include <weft/wait/cancellation.hpp>

namespace weft {

/// The unit of all of weft's times.
using Duration = std::chrono::nanoseconds;
/// A time on the clock of now().
using TimePoint = std::chrono::steady_clock::time_point;

/// A parameter that takes any std::chrono::duration, rounding up and saturating. The largest value
/// of any type means for ever.
class AnyDuration {
 public:
  /// Implicit, so that a caller passes `5ms` as it is.
  template <class Rep, class Period>
  constexpr AnyDuration(std::chrono::duration<Rep, Period> duration) noexcept
      : value_{saturate(duration)} {}

  /// The duration in nanoseconds.
  constexpr Duration get() const noexcept { return value_; }

 private:
  template <class Rep, class Period>
  static constexpr Duration saturate(std::chrono::duration<Rep, Period> duration) noexcept {
    using Scale = std::ratio_divide<Period, std::nano>;
    if (duration == duration.max()) return Duration::max();
    if constexpr (std::is_integral_v<Rep> && Scale::den == 1) {
      Duration::rep count = 0;
      if (!__builtin_mul_overflow(duration.count(), Scale::num, &count)) return Duration{count};
      return duration.count() > 0 ? Duration::max() : Duration::min();
    } else {
      const std::chrono::duration<long double, std::nano> exact = duration;
      if (!(exact > Duration::min())) return Duration::min();
      return exact < Duration::max() ? std::chrono::ceil<Duration>(exact) : Duration::max();
    }
  }

  Duration value_;
};

/// A parameter that takes a steady_clock time point of any precision, in the same way.
class AnyTimePoint {
 public:
  /// Implicit, so that a caller passes `now() + 5ms` as it is.
  template <class D>
  constexpr AnyTimePoint(std::chrono::time_point<std::chrono::steady_clock, D> time) noexcept
      : value_{AnyDuration{time.time_since_epoch()}.get()} {}

  /// The time point in nanoseconds.
  constexpr TimePoint get() const noexcept { return value_; }

 private:
  TimePoint value_;
};

namespace detail {
WEFT_HOT_API bool sleep_for_unless_cancelled(Duration);
WEFT_HOT_API bool sleep_until_unless_cancelled(TimePoint);
}  // namespace detail

/// The steady clock's time, or the virtual time under sim::run.
WEFT_HOT_API TimePoint now();

/// Waits for at least `duration`. With zero or less, it yields. Throws Cancelled.
inline void sleep_for(AnyDuration duration) {
  detail::throw_if_not(detail::sleep_for_unless_cancelled(duration.get()));
}

/// Waits until now() has reached `time`. If it already has, it yields. Throws Cancelled.
inline void sleep_until(AnyTimePoint time) {
  detail::throw_if_not(detail::sleep_until_unless_cancelled(time.get()));
}

}  // namespace weft
