// Looking at another thread through the kernel, without disturbing it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

namespace weft::detail {

/// Where a thread entered the kernel.
struct BlockedAt {
  std::uintptr_t stack_pointer;
  std::uintptr_t program_counter;

  bool operator==(const BlockedAt&) const = default;
};

/// Empty if it is not blocked, or if /proc does not say.
std::optional<BlockedAt> where_blocked(pid_t thread);

/// Whether it waits for a std::mutex, or for a static that somebody else is initialising.
bool waits_for_lock(pid_t thread);

/// Whether it is on a CPU or waits only for one.
bool wants_cpu(pid_t thread);

}  // namespace weft::detail
