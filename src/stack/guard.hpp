// Making the memory below each stack fault.
//
// Linux 6.13 marks guard pages in the page tables, at no other cost. Elsewhere a guard is an
// mprotect that splits its mapping, and a process may have only vm.max_map_count of those. So the
// first stacks get a permanent guard, and the rest share a budget of guards that rotate to
// whichever of them run: a waiting fiber cannot overflow.
#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <span>

#include "stack/stack.hpp"

namespace weft::detail {

/// 64 KiB, which AArch64's stack probes assume, or one page if that is larger.
std::size_t guard_bytes() noexcept;

/// True if this kernel has no guard markers, so that every switch must call move_guard(). Constant.
bool guards_rotate() noexcept;

/// Marks the ranges as guards. False if the kernel cannot, or refuses because the memory is locked.
bool advise_guards(std::span<const iovec> ranges) noexcept;

/// Guards a stack that advise_guards() could not. Returns false and sets errno on failure.
bool protect_guard(Stack& stack) noexcept;

/// Undoes protect_guard(), before a free stack loses its header.
void unprotect_guard(Stack& stack) noexcept;

/// Takes the guard of a stack that has not run for long. Keeps errno.
void rotate_guard_to(Stack& stack) noexcept;

inline bool has_rotating_guard(const Stack* stack) noexcept {
  return stack != nullptr && stack->guard.load(relaxed) >= Guard::lifted;
}

/// Called just before a switch. Null stands for a thread's own stack.
inline void move_guard(Stack* from, Stack* to) noexcept {
  // Races with the idle-to-lifted exchange in Rotation::lift_one(): either that sees in_use and
  // passes over, or we see lifted and queue behind it on the rotation's mutex.
  if (has_rotating_guard(to) && to->guard.exchange(Guard::in_use, acquire) == Guard::lifted) {
    rotate_guard_to(*to);
  }
  if (has_rotating_guard(from)) from->guard.store(Guard::idle, release);
}

}  // namespace weft::detail
