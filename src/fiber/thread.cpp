#include "fiber/thread.hpp"

#include <pthread.h>
#include <unistd.h>

#include <mutex>
#include <utility>

#include "base/immortal.hpp"
#include "fiber/processor.hpp"

namespace weft::detail {

constinit CancelScope no_scope{.lock = {}, .unwinding = CancelScope::always_shielded};
constinit thread_local Thread* current_thread = nullptr;

namespace {

void detach(void* exiting) {
  auto& thread = *static_cast<Thread*>(exiting);
  if (thread.destroy_locals != nullptr) thread.destroy_locals(thread.own_strand);
  thread.parker.stop_polling();
  thread.stacks.flush();
  thread.blocks.flush();
  thread.overflow.disarm();
  thread.loops.clear();
  current_thread = nullptr;
  return_thread(thread);
}

struct ThreadRegistry {
  ThreadRegistry() {
    // A key's destructor runs after those of the thread's thread_local objects, which may use weft.
    pthread_key_create(&exit_hook, detach);
    pthread_atfork([] { immortal<ThreadRegistry>().mutex.lock(); },
                   [] { immortal<ThreadRegistry>().mutex.unlock(); }, resume_in_child);
  }

  static void resume_in_child() {
    immortal<ThreadRegistry>().mutex.unlock();
    // The other fibers of a worker that forks must not run a second time, in the child.
    if (current_thread != nullptr && current_thread->processor != nullptr) {
      current_thread->processor->hasten_tick();
    }
  }

  pthread_key_t exit_hook{};
  std::mutex mutex;
  Thread* spare = nullptr;
};

}  // namespace

Thread& reserve_thread() {
  ThreadRegistry& registry = immortal<ThreadRegistry>();
  const std::lock_guard lock{registry.mutex};
  if (registry.spare == nullptr) return *new Thread;
  return *std::exchange(registry.spare, registry.spare->next);
}

void return_thread(Thread& unused) noexcept {
  ThreadRegistry& registry = immortal<ThreadRegistry>();
  const std::lock_guard lock{registry.mutex};
  unused.next = std::exchange(registry.spare, &unused);
}

void attach_thread(Thread& reserved) noexcept {
  reserved.slots = ThreadSlots::of_this_thread();
  reserved.own_context = ExecutionContext{};
  reserved.id = gettid();
  pthread_getcpuclockid(pthread_self(), &reserved.cpu_clock);
  reserved.own_stack = {};
  pthread_setspecific(immortal<ThreadRegistry>().exit_hook, &reserved);
  current_thread = &reserved;
}

[[gnu::noinline]] Thread& attach_thread() {
  Thread& thread = reserve_thread();
  attach_thread(thread);
  return thread;
}

bool try_attach_thread() noexcept {
  try {
    attach_thread();
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

[[gnu::noinline]] Thread& this_thread() {
  Thread* thread = &this_thread_on_entry();
  asm volatile("" : "+r"(thread));  // or two calls would count as pure, and be merged
  return *thread;
}

}  // namespace weft::detail
