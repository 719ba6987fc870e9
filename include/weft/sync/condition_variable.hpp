// Waiting for data that a Mutex guards to change.
#pragma once

#include <mutex>
#include <weft/job/timeout.hpp>
#include <weft/sync/mutex.hpp>
#include <weft/time/time.hpp>
#include <weft/wait/cancellation.hpp>

namespace weft {

class ConditionVariable;

namespace detail {
/// A wait for this must have no other source. However it ends, if Operation::value is then not 0,
/// the mutex was unlocked and the caller has to lock it again.
WEFT_API Operation notification_operation(ConditionVariable&, Mutex&) noexcept;
/// Throws std::logic_error unless `lock` owns a mutex.
WEFT_API Mutex& mutex_of(const std::unique_lock<Mutex>& lock);
}  // namespace detail

/// Like std::condition_variable, for a Mutex. However a wait ends, even with Cancelled, the caller
/// holds the mutex again, and a cancelled wait has used up no notification. It may be destroyed
/// once every wait has been notified or, if it timed out or was cancelled, has returned. Destroying
/// it earlier aborts with a message.
class WEFT_API ConditionVariable {
 public:
  constexpr ConditionVariable() noexcept = default;
  ConditionVariable(const ConditionVariable&) = delete;
  ConditionVariable& operator=(const ConditionVariable&) = delete;
  ~ConditionVariable();

  /// Unlocks the mutex and waits for a notification. Throws Cancelled, and std::logic_error unless
  /// the caller holds the mutex.
  void wait(std::unique_lock<Mutex>& lock) { detail::throw_if_not(wait_unless_cancelled(lock)); }

  /// Waits until `ready()`, which is called with the mutex held.
  template <class P>
  void wait(std::unique_lock<Mutex>& lock, P ready) {
    check_cancelled();
    while (!ready()) wait(lock);
  }

  /// The same, for `duration` at most. Returns the last answer of `ready()`.
  template <class P>
  bool wait_for(std::unique_lock<Mutex>& lock, AnyDuration duration, P ready) {
    return try_with_timeout(duration, [&] { wait<P&>(lock, ready); }) || ready();
  }

  /// The same, until `time` at most.
  template <class P>
  bool wait_until(std::unique_lock<Mutex>& lock, AnyTimePoint time, P ready) {
    const TimePoint start = now();
    return wait_for<P&>(lock, time.get() > start ? time.get() - start : Duration::zero(), ready);
  }

  /// Wakes the longest waiter, if there is one.
  WEFT_HOT_API void notify_one() noexcept;
  /// Wakes all waiters.
  WEFT_HOT_API void notify_all() noexcept;

 private:
  friend detail::Operation detail::notification_operation(ConditionVariable&, Mutex&) noexcept;
  WEFT_HOT_API bool wait_unless_cancelled(std::unique_lock<Mutex>&);

  detail::Opaque<5> state_;
};

}  // namespace weft
