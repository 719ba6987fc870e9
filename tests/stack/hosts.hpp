// Hosts and helpers for the tests of stacks. Those that change the process belong in a death test.
#pragma once

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "support/environment.hpp"
#include "support/new_process.hpp"
#include "support/sandbox.hpp"

namespace weft::test {

/// Makes the kernel refuse MADV_GUARD_INSTALL, as those before Linux 6.13 do.
inline void deny_guard_advice() {
  if (under_emulator()) return;  // it has no seccomp, and ignores the advice anyway
  constexpr unsigned guard_install = 102;
  deny(SYS_madvise, EINVAL, guard_install);
}

inline bool would_fault(std::uintptr_t address) {
  return syscall(SYS_faccessat, AT_FDCWD, address, F_OK) != 0 && errno == EFAULT;
}

/// Whether the middle of the guard would fault, for a caller near the top of such a stack.
[[gnu::noinline]] inline bool is_guarded(std::size_t stack_size) {
  const auto frame = std::uintptr_t(__builtin_frame_address(0));
  return would_fault(frame - stack_size - std::size_t(getpagesize()) - 32768);
}

/// Recurses until `bytes` of real stack are in use, and calls `at_bottom` there.
template <class F>
[[gnu::noinline]] void descend(std::size_t bytes, F at_bottom, std::uintptr_t start = 0) {
  const auto frame = std::uintptr_t(__builtin_frame_address(0));
  if (start == 0) start = frame;
  if (start - frame >= bytes) {
    at_bottom();
  } else {
    descend(bytes, at_bottom, start);
  }
  asm volatile("" ::: "memory");  // no tail call
}

}  // namespace weft::test
