#include "base/kernel.hpp"

#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/check.hpp"
#include "base/os_thread.hpp"

namespace weft::detail {

static_assert(sizeof(long) == 8, "weft needs a 64-bit system, for its stacks and its system calls");
namespace {

// Set by whoever finds that the process has entered a sandbox. It orders nothing.
constinit Atomic<bool> membarrier_denied{false};

bool membarrier(int command) noexcept { return syscall(SYS_membarrier, command, 0, 0) == 0; }

// A context switch is a full fence, so this does what membarrier does, slowly.
void visit_every_cpu() noexcept {
  using CpuSet = std::array<cpu_set_t, 8>;  // the kernel's largest, 8,192
  CpuSet before{};
  bool allowed = sched_getaffinity(0, sizeof(before), before.data()) == 0;
  for (std::size_t cpu = 0; allowed && cpu < before.size() * CPU_SETSIZE; ++cpu) {
    CpuSet one{};
    CPU_SET_S(cpu, sizeof(one), one.data());
    allowed = sched_setaffinity(0, sizeof(one), one.data()) == 0 || errno == EINVAL;
  }
  if (!allowed || sched_setaffinity(0, sizeof(before), before.data()) != 0) {
    fatal("membarrier was denied after it had worked; allow it, or deny it before weft starts");
  }
}

}  // namespace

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
    return membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) &&
           membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
  }();
  return registered && !membarrier_denied.load(relaxed);
}

void heavy_fence() noexcept {
  const ErrnoKeeper keeper;
  for (Backoff backoff; !membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED); backoff.pause()) {
    if (errno == ENOMEM) continue;
    membarrier_denied.store(true, relaxed);
    return visit_every_cpu();
  }
}

void Backoff::pause() noexcept {
  constexpr unsigned spinning_rounds = 16;
  constexpr unsigned yielding_rounds = 64;
  ++rounds_;
  if (rounds_ <= spinning_rounds) {
    relax_for(1U << std::min(rounds_, 7U));
  } else if (rounds_ <= yielding_rounds) {
    sched_yield();
  } else {
    expect_not_forked();
    // Yielding never lets a thread of lower priority run.
    const ErrnoKeeper keeper;
    const timespec nap = to_timespec(50 * microsecond);
    nanosleep(&nap, nullptr);
  }
}

}  // namespace weft::detail
