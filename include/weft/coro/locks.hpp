// Locks and signals in a Task. Each is like the member that it is named after, but is awaited.
#pragma once

#include <mutex>
#include <shared_mutex>
#include <utility>
#include <weft/coro/task.hpp>
#include <weft/sync/barrier.hpp>
#include <weft/sync/condition_variable.hpp>
#include <weft/sync/event.hpp>
#include <weft/sync/mutex.hpp>
#include <weft/sync/semaphore.hpp>

namespace weft {

namespace detail {
WEFT_BEGIN_COROUTINE_TEMPLATES

template <class Guard>
struct LockWait : OperationWait {
  LockWait(typename Guard::mutex_type& locked, Operation locking) noexcept
      : OperationWait{locking, false}, mutex{locked} {}

  [[nodiscard]] Guard finish(Driver& driver) {
    Wait::finish(driver);
    return Guard{mutex, std::adopt_lock};
  }

  typename Guard::mutex_type& mutex;
};

template <class P>
Task<> wait_until_ready(ConditionVariable& condition, Mutex& mutex, P ready) {
  expect_safe_lambda<P>();
  check_cancelled();
  while (!ready()) {
    UnthrowingWait notification{notification_operation(condition, mutex)};
    const bool notified = co_await notification;
    if (notification.operation.value != 0) co_await OperationWait{lock_operation(mutex), false};
    throw_if_not(notified);
  }
}

WEFT_END_COROUTINE_TEMPLATES
}  // namespace detail

namespace co {

/// Locks a Mutex or SharedMutex, and gives a std::unique_lock that owns it. It cannot be cancelled.
template <class M>
[[nodiscard]] auto lock(M& mutex) {
  return detail::LockWait<std::unique_lock<M>>{mutex, detail::lock_operation(mutex)};
}

/// The same for reading, with a std::shared_lock.
[[nodiscard]] inline auto lock_shared(SharedMutex& mutex) {
  return detail::LockWait<std::shared_lock<SharedMutex>>{mutex,
                                                         detail::shared_lock_operation(mutex)};
}

/// Waits for one permit. If it throws Cancelled, it has taken none.
[[nodiscard]] inline auto acquire(Semaphore& semaphore) {
  return detail::OperationWait{detail::acquire_operation(semaphore)};
}

/// Waits until the event is set. Throws Cancelled.
[[nodiscard]] inline auto wait(const Event& event) {
  return detail::OperationWait{detail::wait_operation(event)};
}

/// Waits until the latch's count is zero. Throws Cancelled.
[[nodiscard]] inline auto wait(const Latch& latch) {
  return detail::OperationWait{detail::wait_operation(latch)};
}

/// Waits until `ready()`, which is called with the mutex held. Throws Cancelled, with it held.
template <class P>
Task<> wait(ConditionVariable& condition, std::unique_lock<Mutex>& lock, P&& ready) {
  return detail::wait_until_ready<P>(condition, detail::mutex_of(lock), std::forward<P>(ready));
}

/// Arrives, and waits for the others. If it throws Cancelled, the Task has not arrived.
template <class Completion>
[[nodiscard]] auto arrive_and_wait(Barrier<Completion>& barrier) {
  return detail::OperationWait{detail::BarrierAccess::core_of(barrier).arrival_operation()};
}

}  // namespace co
}  // namespace weft
