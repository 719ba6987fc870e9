// Makes system calls fail. A filter cannot be removed, so these belong in a new process.
#pragma once

#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstddef>
#include <optional>

namespace weft::test {

/// Has the kernel take `action` on `call`, or only on those with the given third argument. Returns
/// what seccomp(2) does.
inline int add_filter(unsigned call, unsigned action, unsigned flags,
                      std::optional<unsigned> third = {}) {
  std::array<sock_filter, 7> code{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 4),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
      BPF_STMT(BPF_ALU | BPF_AND | BPF_K, third ? ~0U : 0U),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, third.value_or(0), 0, 1),
      BPF_STMT(BPF_RET | BPF_K, action),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog program{code.size(), code.data()};
  EXPECT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  return static_cast<int>(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program));
}

/// For all threads, as a sandbox does.
inline void deny(unsigned call, unsigned error, std::optional<unsigned> third = {}) {
  ASSERT_EQ(add_filter(call, SECCOMP_RET_ERRNO | error, SECCOMP_FILTER_FLAG_TSYNC, third), 0);
}

/// For this thread, `call` blocks. The descriptor that this returns is readable while it does. Once
/// that is closed, the call fails with ENOSYS.
inline int suspend_calls_of(unsigned call) {
  return add_filter(call, SECCOMP_RET_USER_NOTIF, SECCOMP_FILTER_FLAG_NEW_LISTENER);
}

}  // namespace weft::test
