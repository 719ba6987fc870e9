// Waiting for something to have happened.
#pragma once

#include <cstddef>
#include <weft/base/export.hpp>
#include <weft/base/result.hpp>
#include <weft/wait/cancellation.hpp>

namespace weft {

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

  /// Throws std::logic_error, and changes nothing, if `n` is negative or more than is left.
  void count_down(std::ptrdiff_t n = 1);
  /// Whether the count has reached zero.
  bool try_wait() const noexcept;
  /// Waits until the count is zero. Throws Cancelled.
  void wait() const { detail::throw_if_not(wait_unless_cancelled()); }

 private:
  WEFT_HOT_API bool wait_unless_cancelled() const;

  detail::Opaque<6> state_;
};

}  // namespace weft
