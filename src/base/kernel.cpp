#include "base/kernel.hpp"

#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/check.hpp"

namespace weft::detail {

// Not inlined, so that errno's address never reaches a frame that may move to another thread.
[[gnu::noinline]] ErrnoKeeper::ErrnoKeeper() noexcept : saved_{errno} {}
[[gnu::noinline]] ErrnoKeeper::~ErrnoKeeper() { errno = saved_; }

void futex_wait(Atomic<std::uint32_t>& word, std::uint32_t expected, Nanos deadline) noexcept {
  const ErrnoKeeper keeper;
  const timespec until = to_timespec(deadline);
  syscall(SYS_futex, &word, FUTEX_WAIT_BITSET_PRIVATE, expected,
          deadline == never ? nullptr : &until, nullptr, FUTEX_BITSET_MATCH_ANY);
}

void futex_wake(Atomic<std::uint32_t>& word) noexcept {
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1);
}

bool heavy_fence_available() noexcept {
  static const bool registered = [] {
    const ErrnoKeeper keeper;
    return syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0 &&
           syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) == 0;
  }();
  return registered;
}

void heavy_fence() noexcept {
  const ErrnoKeeper keeper;
  Backoff backoff;
  while (syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) != 0) {
    if (errno != ENOMEM) {
      fatal("membarrier was denied after it had worked; allow it, or deny it before weft starts");
    }
    backoff.pause();
  }
}

void Backoff::pause() noexcept {
  constexpr unsigned spinning_rounds = 16;
  constexpr unsigned yielding_rounds = 64;
  ++rounds_;
  if (rounds_ <= spinning_rounds) {
    for (unsigned i = 0; i < (1U << std::min(rounds_, 7U)); ++i) cpu_relax();
  } else if (rounds_ <= yielding_rounds) {
    sched_yield();
  } else {
    // Yielding never lets a thread of lower priority run.
    const ErrnoKeeper keeper;
    const timespec nap = to_timespec(50 * microsecond);
    nanosleep(&nap, nullptr);
  }
}

}  // namespace weft::detail
