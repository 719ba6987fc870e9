#include "fiber/thread.hpp"

#include <pthread.h>

#include <mutex>
#include <utility>

#include "base/immortal.hpp"

namespace weft::detail {

constinit CancelScope no_scope{.lock = {}, .unwinding = CancelScope::always_shielded};
constinit thread_local Thread* current_thread = nullptr;

namespace {

class ThreadRegistry {
 public:
  // A key's destructor runs after those of the thread's thread_local objects, which may use weft.
  ThreadRegistry() { pthread_key_create(&exit_hook_, detach); }

  Thread& attach() {
    Thread* thread = take_spare();
    if (thread == nullptr) thread = new Thread;
    thread->slots = ThreadSlots::of_this_thread();
    thread->own_context = ExecutionContext{};
    pthread_setspecific(exit_hook_, thread);
    return *thread;
  }

 private:
  Thread* take_spare() {
    const std::lock_guard lock{mutex_};
    return spare_ == nullptr ? nullptr : std::exchange(spare_, spare_->next);
  }

  static void detach(void* exiting) {
    auto& thread = *static_cast<Thread*>(exiting);
    thread.parker.stop_polling();
    thread.stacks.flush();
    thread.blocks.flush();
    thread.overflow.disarm();
    thread.loops.clear();
    current_thread = nullptr;
    ThreadRegistry& registry = immortal<ThreadRegistry>();
    const std::lock_guard lock{registry.mutex_};
    thread.next = std::exchange(registry.spare_, &thread);
  }

  pthread_key_t exit_hook_{};
  std::mutex mutex_;
  Thread* spare_ = nullptr;
};

}  // namespace

[[gnu::noinline]] Thread& attach_thread() {
  current_thread = &immortal<ThreadRegistry>().attach();
  return *current_thread;
}

[[gnu::noinline]] Thread& this_thread() {
  Thread* thread = &this_thread_on_entry();
  asm volatile("" : "+r"(thread));  // or two calls would count as pure, and be merged
  return *thread;
}

}  // namespace weft::detail
