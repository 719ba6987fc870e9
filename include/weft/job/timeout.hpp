// Blocks with a deadline.
#pragma once

#include <optional>
#include <stdexcept>
#include <type_traits>
#include <utility>
#include <weft/base/result.hpp>
#include <weft/time/time.hpp>

namespace weft {

/// Thrown by with_timeout() and with_deadline(). It is an ordinary failure.
class WEFT_API TimeoutError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace detail {

// These two return false if the block timed out.
WEFT_HOT_API bool run_with_timeout(Duration, Callback<> block);
WEFT_HOT_API bool run_with_deadline(TimePoint, Callback<> block);
[[noreturn]] WEFT_API void throw_timeout();

template <class T>
using Maybe = std::conditional_t<std::is_void_v<T>, bool, std::optional<T>>;

template <class F, class Enter>
Maybe<ResultOf<F>> try_through(F& block, Enter enter) {
  Slot<ResultOf<F>> result;
  auto fill = [&] { result.fill(std::move(block)); };
  if (!enter(Callback<>{&fill})) return {};
  if constexpr (std::is_void_v<ResultOf<F>>) {
    return true;
  } else {
    return Maybe<ResultOf<F>>{std::in_place, result.take()};
  }
}

}  // namespace detail

/// Calls `block`, and cancels it after `limit`. If the block saw that, this waits for its clean-up
/// and throws TimeoutError. With a limit of zero or less, the block does not run.
template <class F>
ResultOf<F> with_timeout(AnyDuration limit, F block) {
  return detail::call_through(block, [&](auto call) {
    if (!detail::run_with_timeout(limit.get(), call)) detail::throw_timeout();
  });
}

/// The same, up to a point in time.
template <class F>
ResultOf<F> with_deadline(AnyTimePoint deadline, F block) {
  return detail::call_through(block, [&](auto call) {
    if (!detail::run_with_deadline(deadline.get(), call)) detail::throw_timeout();
  });
}

/// Like with_timeout(), but its own deadline gives an empty std::optional, or false for a block
/// that returns nothing. An outer deadline passes through.
template <class F>
detail::Maybe<ResultOf<F>> try_with_timeout(AnyDuration limit, F block) {
  return detail::try_through(
      block, [&](auto call) { return detail::run_with_timeout(limit.get(), call); });
}

/// The same, up to a point in time.
template <class F>
detail::Maybe<ResultOf<F>> try_with_deadline(AnyTimePoint deadline, F block) {
  return detail::try_through(
      block, [&](auto call) { return detail::run_with_deadline(deadline.get(), call); });
}

/// The nearest deadline that can cancel the calling code, if there is one.
WEFT_API std::optional<TimePoint> current_deadline() noexcept;

/// The time until then, and never less than zero.
WEFT_API std::optional<Duration> time_left() noexcept;

}  // namespace weft
