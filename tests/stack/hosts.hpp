// Hosts and helpers for the tests of stacks. Those that change the process belong in a death test.
#pragma once

#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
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

namespace weft::test {

/// Makes the kernel refuse MADV_GUARD_INSTALL, as those before Linux 6.13 do.
inline void deny_guard_advice() {
  if (under_emulator()) return;  // it has no seccomp, and ignores the advice anyway
  std::array<sock_filter, 6> code{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_madvise, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 102, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog program{code.size(), code.data()};
  ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
}

/// Whether the middle of the guard would fault, for a caller near the top of such a stack.
[[gnu::noinline]] inline bool is_guarded(std::size_t stack_size) {
  const auto frame = std::uintptr_t(__builtin_frame_address(0));
  const std::uintptr_t guard = frame - stack_size - std::size_t(getpagesize()) - 32768;
  return syscall(SYS_faccessat, AT_FDCWD, guard, F_OK) != 0 && errno == EFAULT;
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
