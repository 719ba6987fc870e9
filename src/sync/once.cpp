#include <weft/sync/once.hpp>

#include "sync/primitive.hpp"

namespace weft {
namespace detail {
namespace {

/// Operation::data is the waiting strand, and ::value becomes 1 if it is to make the call.
class OnceState : public Primitive<OnceState> {
 public:
  static constexpr const char* name = "Once";

  [[gnu::always_inline]] static bool attempt(Thread& thread, Operation& operation) {
    OnceState& once = of(operation);
    if (!once.done_.load(acquire)) [[unlikely]]
      return once.volunteer(thread, operation);
    announce_acquire(&once.lock_);
    return true;
  }

  static bool enlist(Thread& thread, WaitNode& node) noexcept {
    OnceState& once = of(*node.operation);
    const Locked locked{thread.bias, once.lock_};
    if (once.caller_ == nullptr) return false;
    once.waiters_.push(node);
    return true;
  }

  [[gnu::noinline]] void call(Callback<> function) {
    try {
      function();
    } catch (...) {
      pass_on();
      throw;
    }
    Thread& thread = this_thread();
    WakeList woken{thread};
    const Locked locked{thread.bias, lock_};
    caller_ = nullptr;
    announce_release(&lock_);
    done_.store(true, release);
    waiters_.claim_all(woken);
  }

 private:
  [[gnu::noinline]] bool volunteer(Thread& thread, Operation& operation) {
    const Locked locked{thread.bias, lock_};
    if (done_.load(relaxed)) return true;
    if (caller_ == thread.strand) {
      throw_misuse("a Once was called from inside its own function, which it would wait for");
    }
    operation.data = thread.strand;
    if (caller_ != nullptr) return false;
    appoint(operation);
    return true;
  }

  void appoint(Operation& operation) noexcept {
    caller_ = operation.data;
    operation.value = 1;
  }

  void pass_on() noexcept {
    Thread& thread = this_thread();
    WakeList woken{thread};
    const Locked locked{thread.bias, lock_};
    caller_ = nullptr;
    if (WaitNode* next = waiters_.claim_first()) {
      appoint(*next->operation);
      woken.add(*next->waiter);
    }
  }

  const void* caller_;  // guarded by the lock
  Atomic<bool> done_;   // written under the lock; its release pairs with the acquire in attempt()
};

}  // namespace
}  // namespace detail

using detail::OnceState;
using detail::state_in;

Once::~Once() { state_in<OnceState>(state_).destroy(); }

bool Once::call_unless_cancelled(detail::Callback<> function) {
  detail::Operation operation{nullptr, &state_, nullptr, 0};
  if (!detail::wait_for<OnceState>(detail::this_thread_on_entry(), operation)) return false;
  if (operation.value != 0) state_in<OnceState>(state_).call(function);
  return true;
}

}  // namespace weft
