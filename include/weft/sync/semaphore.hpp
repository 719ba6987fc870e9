// Limiting how many do something at once.
#pragma once

#include <cstddef>
#include <utility>
#include <weft/base/export.hpp>
#include <weft/base/result.hpp>
#include <weft/wait/cancellation.hpp>
#include <weft/wait/clause.hpp>

namespace weft {

class Semaphore;

namespace detail {
WEFT_API Operation acquire_operation(Semaphore&) noexcept;
}  // namespace detail

/// A count of permits, which anybody may release. Waiters are served in order of arrival.
/// Destroying it while it has waiters aborts with a message.
class WEFT_API Semaphore {
 public:
  /// Throws std::invalid_argument if `available` is negative.
  explicit Semaphore(std::ptrdiff_t available);
  Semaphore(const Semaphore&) = delete;
  Semaphore& operator=(const Semaphore&) = delete;
  ~Semaphore();

  /// Waits for one permit. If it throws Cancelled, it has taken none.
  void acquire() { detail::throw_if_not(acquire_unless_cancelled()); }
  /// Takes one permit if that needs no wait.
  [[nodiscard]] WEFT_HOT_API bool try_acquire() noexcept;
  /// Adds `n` permits. Throws std::logic_error, and changes nothing, if `n` is negative or the
  /// count would overflow.
  WEFT_HOT_API void release(std::ptrdiff_t n = 1);
  /// How many permits are free at this moment.
  std::ptrdiff_t available() const noexcept;

  /// The same as acquire(), so that a std::lock_guard can hold a permit.
  void lock() { acquire(); }
  /// The same as try_acquire().
  [[nodiscard]] bool try_lock() noexcept { return try_acquire(); }
  /// The same as release().
  void unlock() { release(); }

 private:
  friend detail::Operation detail::acquire_operation(Semaphore&) noexcept;
  WEFT_HOT_API bool acquire_unless_cancelled();

  detail::Opaque<6> state_;
};

/// For select(): takes one permit, and calls `handler()`.
template <class F>
[[nodiscard]] auto on_acquire(Semaphore& semaphore, F handler) {
  return detail::PlainClause<F>{detail::acquire_operation(semaphore), std::move(handler)};
}

}  // namespace weft
