// Waiting for something to have happened.
#pragma once

#include <cstddef>
#include <utility>
#include <weft/base/export.hpp>
#include <weft/base/result.hpp>
#include <weft/wait/cancellation.hpp>
#include <weft/wait/clause.hpp>

namespace weft {

class Event;
class Latch;

namespace detail {
WEFT_API Operation wait_operation(const Event&) noexcept;
WEFT_API Operation wait_operation(const Latch&) noexcept;
}  // namespace detail

/// A flag that is set once. Fibers and threads may share it. A waiter may destroy it as soon as its
/// wait returns; destroying it while it has waiters aborts with a message.
class WEFT_API Event {
 public:
  constexpr Event() noexcept = default;
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event();

  /// Wakes all waiters, present and future.
  void set() noexcept;
  /// Whether set() has been called.
  bool is_set() const noexcept;
  /// Waits until it is set. Throws Cancelled.
  void wait() const { detail::throw_if_not(wait_unless_cancelled()); }

 private:
  friend detail::Operation detail::wait_operation(const Event&) noexcept;
  WEFT_HOT_API bool wait_unless_cancelled() const;

  detail::Opaque<5> state_;
};

/// A count that waiters want to see reach zero, like std::latch. Its lifetime is as for Event.
class WEFT_API Latch {
 public:
  /// Throws std::invalid_argument if `count` is negative.
  explicit Latch(std::ptrdiff_t count);
  Latch(const Latch&) = delete;
  Latch& operator=(const Latch&) = delete;
  ~Latch();

  /// Takes `n` off the count, and at zero wakes all waiters. Throws std::logic_error, and changes
  /// nothing, if `n` is negative or more than is left.
  void count_down(std::ptrdiff_t n = 1);
  /// Whether the count has reached zero.
  bool try_wait() const noexcept;
  /// Waits until the count is zero. Throws Cancelled.
  void wait() const { detail::throw_if_not(wait_unless_cancelled()); }

 private:
  friend detail::Operation detail::wait_operation(const Latch&) noexcept;
  WEFT_HOT_API bool wait_unless_cancelled() const;

  detail::Opaque<6> state_;
};

/// For select(): calls `handler()` once the event is set.
template <class F>
[[nodiscard]] auto on_set(const Event& event, F handler) {
  return detail::PlainClause<F>{detail::wait_operation(event), std::move(handler)};
}

/// For select(): calls `handler()` once the latch's count is zero.
template <class F>
[[nodiscard]] auto on_zero(const Latch& latch, F handler) {
  return detail::PlainClause<F>{detail::wait_operation(latch), std::move(handler)};
}

}  // namespace weft
