// The old generation of free stacks, shared by all threads. It maps slabs when it runs out, and a
// chore returns the pages of stacks that stay unused for a second or two, and then their slabs.
#pragma once

#include <cstddef>

#include "stack/stack.hpp"

namespace weft::detail {

/// Free stacks, linked through Stack::next.
struct StackList {
  Stack* first = nullptr;
  std::size_t count = 0;
};

/// Set when a stack cannot be mapped, and cleared by the pool's next aging. Meanwhile caches pass
/// their stacks on, so that any thread can use the room. It orders nothing.
[[gnu::visibility("hidden")]] extern constinit Atomic<bool> stacks_are_scarce;

/// Takes from one to `wanted` stacks. Throws a std::system_error that names the limit.
StackList take_old_stacks(SizeClass size_class, std::size_t wanted);

/// Gives a list of stacks on which nothing runs, and returns how many there were.
std::size_t give_old_stacks(Stack* first) noexcept;

struct StackCounts {
  std::size_t mapped;  // hold memory: in use, in a thread's cache or in the old pool
  std::size_t old;     // of those, in the old pool
};

StackCounts stack_counts();

}  // namespace weft::detail
