// The kernel and the C library, as the checked code sees them. The linker sends its calls here.
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <pthread.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <cstdarg>
#include <cstring>
#include <memory>

#include "base/chore.hpp"
#include "fiber/thread.hpp"
#include "model/checker.hpp"

namespace weft::model {
namespace {

using namespace detail;

// A longer sleep never ends by itself, or its timeout would hide a lost wake-up.
constexpr Nanos longest_timeout = 50 * millisecond;

Nanos clock = second;
void (*exit_hook)(void*) = nullptr;
bool threads_are_inert = false;

// It reads the latest value and sleeps in one step, orders nothing, and may return for no reason.
long futex_wait(const std::uint32_t* word, std::uint32_t expected, const timespec* until) {
  probe::step(Site::here());
  if (*word != expected || choose(16) == 0) return -1;
  const Nanos deadline = until == nullptr ? never : until->tv_sec * second + until->tv_nsec;
  if (sleep_on(word, deadline - clock < longest_timeout)) return 0;
  clock = std::max(clock, deadline);
  return -1;
}

long futex_wake(const std::uint32_t* word) {
  probe::step(Site::here());
  wake(word);
  return 0;
}

long membarrier(long command) {
  probe::step(Site::here());
  if (command == MEMBARRIER_CMD_PRIVATE_EXPEDITED) model::heavy_fence(Site::here());
  return 0;
}

Atomic<int>& word_of(pthread_mutex_t* mutex) { return *reinterpret_cast<Atomic<int>*>(mutex); }

/// Held from a thread's start to its end.
struct Life {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  void* (*body)(void*);
  void* argument;
};

}  // namespace

void run_exit_hooks() {
  if (current_thread != nullptr) exit_hook(current_thread);
}

// The background thread outlives every execution, so it is started in name only.
void prepare_host() {
  struct Nothing final : Chore {
    Nanos run(Nanos) noexcept override { return never; }
    bool finish() noexcept override { return true; }
  };
  static Nothing chore;
  threads_are_inert = true;
  chore.schedule(0);
  threads_are_inert = false;
}

}  // namespace weft::model

using namespace weft::model;

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {

long __real_syscall(long number, ...);
int __real___cxa_guard_acquire(void* guard);
void __real___cxa_guard_release(void* guard);

long __wrap_syscall(long number, ...) {
  std::array<long, 6> words{};
  va_list list;
  va_start(list, number);
  for (long& word : words) word = va_arg(list, long);
  va_end(list);
  if (number == SYS_membarrier) return membarrier(int(words[0]));
  if (number != SYS_futex) {
    return __real_syscall(number, words[0], words[1], words[2], words[3], words[4], words[5]);
  }
  const auto* word = reinterpret_cast<const std::uint32_t*>(words[0]);
  if (int(words[1]) == FUTEX_WAKE_PRIVATE) return futex_wake(word);
  expect(int(words[1]) == FUTEX_WAIT_BITSET_PRIVATE);
  return futex_wait(word, std::uint32_t(words[2]), reinterpret_cast<const timespec*>(words[3]));
}

int __wrap_clock_gettime(clockid_t, timespec* time) {
  *time = to_timespec(weft::model::clock += microsecond << choose(6));
  return 0;
}

int __wrap_sched_yield() {
  weft::probe::spin();
  return 0;
}

int __wrap_sched_getcpu() { return 0; }

int __wrap_nanosleep(const timespec*, timespec*) { return __wrap_sched_yield(); }

int __wrap_pthread_mutex_lock(pthread_mutex_t* mutex) {
  for (int free = 0; !word_of(mutex).compare_exchange_strong(free, 1, acquire, relaxed); free = 0) {
    sleep_on(mutex, false);
  }
  return 0;
}

int __wrap_pthread_mutex_unlock(pthread_mutex_t* mutex) {
  word_of(mutex).store(0, release);
  wake(mutex);
  return 0;
}

int __wrap_pthread_key_create(pthread_key_t* key, void (*destructor)(void*)) {
  expect(std::exchange(exit_hook, destructor) == nullptr);
  *key = pthread_key_t(-1);  // no real key, so setting it does nothing
  return 0;
}

// The real guard of a static would take a second thread for a recursion.
int __wrap___cxa_guard_acquire(void* guard) {
  const int first = __real___cxa_guard_acquire(guard);
  preemption_bans += first;
  return first;
}

void __wrap___cxa_guard_release(void* guard) {
  __real___cxa_guard_release(guard);
  --preemption_bans;
}

// std::thread calls these two from the shared C++ library, which --wrap does not reach.
int pthread_create(pthread_t* id, const pthread_attr_t*, void* (*body)(void*), void* argument) {
  auto* const life = new Life{.body = body, .argument = argument};
  *id = reinterpret_cast<pthread_t>(life);
  if (threads_are_inert) return 0;
  __wrap_pthread_mutex_lock(&life->mutex);
  const auto live = [](void* pointer) -> void* {
    auto& self = *static_cast<Life*>(pointer);
    self.body(self.argument);
    run_exit_hooks();
    __wrap_pthread_mutex_unlock(&self.mutex);
    return nullptr;
  };
  start_thread(live, life);
  return 0;
}

int pthread_join(pthread_t id, void**) {
  auto* const life = reinterpret_cast<Life*>(id);
  __wrap_pthread_mutex_lock(&life->mutex);
  __wrap_pthread_mutex_unlock(&life->mutex);
  delete life;
  return 0;
}

// So that no fiber seems to point into its thread's storage, and Migrating ones really move.
int pthread_getattr_np(pthread_t, pthread_attr_t* attributes) {
  constexpr std::size_t size = 1 << 20;
  const auto* const caller = static_cast<char**>(__builtin_frame_address(0));
  pthread_attr_init(attributes);
  return pthread_attr_setstack(
      attributes, const_cast<char*>(reinterpret_cast<const char*>(caller)) + 4096 - size, size);
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
