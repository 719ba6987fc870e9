#include <weft/sync/condition_variable.hpp>

#include "sync/mutex.hpp"
#include "sync/primitive.hpp"

namespace weft {
namespace detail {
namespace {

/// Operation::data is the Mutex, and ::value says whether it has been unlocked.
class Notifications : public Primitive<Notifications> {
 public:
  static constexpr const char* name = "ConditionVariable";

  static bool attempt(Thread& thread, Operation& operation) {
    if (!is_held_by_caller(thread, mutex_in(operation))) throw_unlocked();
    return false;
  }

  /// The mutex is unlocked only once the node is listed, so no notification falls in between.
  static bool enlist(Thread& thread, WaitNode& node) {
    Notifications& self = of(*node.operation);
    {
      const Locked locked{thread.bias, self.lock_};
      self.waiters_.push(node);
    }
    node.operation->value = 1;
    mutex_in(*node.operation).unlock();
    return true;
  }

  [[noreturn]] static void throw_unlocked() {
    throw_misuse("ConditionVariable::wait needs a Mutex that the caller holds; lock it first");
  }

  void notify_one(Thread& thread) noexcept {
    WakeList woken{thread};
    const Locked locked{thread.bias, lock_};
    if (WaitNode* first = waiters_.claim_first()) woken.add(*first->waiter);
  }

  void notify_all(Thread& thread) noexcept {
    WakeList woken{thread};
    const Locked locked{thread.bias, lock_};
    waiters_.claim_all(woken);
  }

 private:
  static Mutex& mutex_in(const Operation& operation) noexcept {
    return *static_cast<Mutex*>(operation.data);
  }
};

}  // namespace

Operation notification_operation(ConditionVariable& condition, Mutex& mutex) noexcept {
  return {&source_of<Notifications>, &condition.state_, &mutex, 0};
}

Mutex& mutex_of(const std::unique_lock<Mutex>& lock) {
  if (!lock.owns_lock()) Notifications::throw_unlocked();
  return *lock.mutex();
}

}  // namespace detail

using detail::Notifications;
using detail::state_in;

ConditionVariable::~ConditionVariable() { state_in<Notifications>(state_).destroy(); }

bool ConditionVariable::wait_unless_cancelled(std::unique_lock<Mutex>& lock) {
  Mutex& mutex = detail::mutex_of(lock);
  detail::Operation operation = detail::notification_operation(*this, mutex);
  const bool notified = detail::wait_for<Notifications>(detail::this_thread_on_entry(), operation);
  if (operation.value != 0) mutex.lock();
  return notified;
}

void ConditionVariable::notify_one() noexcept {
  const detail::SwitchPoints around{detail::this_thread_on_entry()};
  state_in<Notifications>(state_).notify_one(around.thread);
}

void ConditionVariable::notify_all() noexcept {
  const detail::SwitchPoints around{detail::this_thread_on_entry()};
  state_in<Notifications>(state_).notify_all(around.thread);
}

}  // namespace weft
