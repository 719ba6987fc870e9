#include <cstddef>
#include <weft/sync/mutex.hpp>

#include "sync/primitive.hpp"

namespace weft {
namespace detail {
namespace {

/// Whoever unlocks it admits the next waiters, so they wake holding it. Operation::value is the
/// Access, and ::data the waiting strand.
class SharedMutexState : public Primitive<SharedMutexState> {
 public:
  static constexpr const char* name = "SharedMutex";

  enum Access : std::int64_t { shared, exclusive };

  [[gnu::always_inline]] static bool attempt(Thread& thread, Operation& operation) {
    SharedMutexState& mutex = of(operation);
    if (mutex.try_lock(thread, access_of(operation))) [[likely]]
      return true;
    mutex.expect_another_writer(thread);
    operation.data = thread.strand;
    return false;
  }

  static bool enlist(Thread& thread, WaitNode& node) noexcept {
    SharedMutexState& mutex = of(*node.operation);
    const Locked locked{thread.bias, mutex.lock_};
    if (mutex.waiters_.empty() && mutex.admits(access_of(*node.operation))) return false;
    mutex.waiters_.push(node);
    return true;
  }

  [[gnu::always_inline]] bool try_lock(Thread& thread, Access access) noexcept {
    const Locked locked{thread.bias, lock_};
    if (!waiters_.empty() || !admits(access)) return false;
    admit(access, thread.strand);
    return true;
  }

  /// Returns false if the caller cannot be holding it in this way.
  [[gnu::always_inline]] bool unlock(Thread& thread, Access access) noexcept {
    WakeList woken{thread};
    const Locked locked{thread.bias, lock_};
    if (access == exclusive ? writer_ != thread.strand : readers_ == 0) return false;
    writer_ = nullptr;
    if (access == shared) --readers_;
    while (!waiters_.empty() && admits(access_of(*waiters_.front()->operation))) {
      WaitNode& next = *waiters_.claim_first();  // nothing else can claim a waiter of ours
      admit(access_of(*next.operation), next.operation->data);
      woken.add(*next.waiter);
    }
    return true;
  }

 private:
  static Access access_of(const Operation& operation) noexcept {
    return static_cast<Access>(operation.value);
  }

  bool admits(Access access) const noexcept {
    return writer_ == nullptr && (access == shared || readers_ == 0);
  }

  void admit(Access access, const void* strand) noexcept {
    if (access == shared) {
      ++readers_;
    } else {
      writer_ = strand;
    }
  }

  void expect_another_writer(Thread& thread) {
    const Locked locked{thread.bias, lock_};
    if (writer_ == thread.strand) {
      throw_misuse("a SharedMutex was locked again by its writer; it is not recursive");
    }
  }

  // The lock guards these.
  const void* writer_;
  std::size_t readers_;
};

}  // namespace

Operation lock_operation(SharedMutex& mutex) noexcept {
  return {&source_of<SharedMutexState>, &mutex.state_, nullptr, SharedMutexState::exclusive};
}

Operation shared_lock_operation(SharedMutex& mutex) noexcept {
  return {&source_of<SharedMutexState>, &mutex.state_, nullptr, SharedMutexState::shared};
}

}  // namespace detail

using detail::Cancellable;
using detail::SharedMutexState;
using detail::state_in;
using detail::this_thread_on_entry;

SharedMutex::~SharedMutex() { state_in<SharedMutexState>(state_).destroy(); }

void SharedMutex::lock() {
  detail::Operation operation = detail::lock_operation(*this);
  detail::wait_for<SharedMutexState>(this_thread_on_entry(), operation, Cancellable::no);
}

void SharedMutex::lock_shared() {
  detail::Operation operation = detail::shared_lock_operation(*this);
  detail::wait_for<SharedMutexState>(this_thread_on_entry(), operation, Cancellable::no);
}

bool SharedMutex::try_lock() noexcept {
  const detail::SwitchPoints around{this_thread_on_entry()};
  return state_in<SharedMutexState>(state_).try_lock(around.thread, SharedMutexState::exclusive);
}

bool SharedMutex::try_lock_shared() noexcept {
  const detail::SwitchPoints around{this_thread_on_entry()};
  return state_in<SharedMutexState>(state_).try_lock(around.thread, SharedMutexState::shared);
}

void SharedMutex::unlock() {
  const detail::SwitchPoints around{this_thread_on_entry()};
  auto& mutex = state_in<SharedMutexState>(state_);
  if (!mutex.unlock(around.thread, SharedMutexState::exclusive)) {
    detail::throw_misuse("SharedMutex::unlock needs the fiber or thread that called lock");
  }
}

void SharedMutex::unlock_shared() {
  const detail::SwitchPoints around{this_thread_on_entry()};
  auto& mutex = state_in<SharedMutexState>(state_);
  if (!mutex.unlock(around.thread, SharedMutexState::shared)) {
    detail::throw_misuse("SharedMutex::unlock_shared found no reader; pair it with lock_shared");
  }
}

}  // namespace weft
