// Asking for a fiber's memory ahead of its turn.
#pragma once

#include <cstdint>

#include "fiber/fiber.hpp"

namespace weft::detail {

/// The lines that a switch to `work` reads first, if it is a fiber. It may be null.
[[gnu::always_inline]] inline void prefetch_record(const Work* work) noexcept {
  const auto first = reinterpret_cast<std::uintptr_t>(work);
  __builtin_prefetch(work);
  __builtin_prefetch(reinterpret_cast<const void*>(first + sizeof(Work) + sizeof(Strand)));
}

/// In a crowd of waiting fibers, each one's stack has left the cache and the TLB by its turn.
template <std::uintptr_t frame_bytes = 512>
[[gnu::always_inline]] inline void prefetch_top_of_stack(const void* record) noexcept {
  const std::uintptr_t lowest =
      reinterpret_cast<std::uintptr_t>(record) - sizeof(Stack) - frame_bytes;
#pragma GCC unroll 32
  for (std::uintptr_t i = 0; i < frame_bytes + sizeof(Stack) + sizeof(Fiber); i += cache_line) {
    __builtin_prefetch(reinterpret_cast<const void*>(lowest + i), 1);
  }
}

/// For a fiber whose system calls push the others out of the caches.
[[gnu::always_inline]] inline void prefetch_next_fiber(const Processor& processor) noexcept {
  const Work* const next = processor.plain_next();
  if (next == nullptr || !next->is_fiber()) return;
  prefetch_top_of_stack<1024>(next);
  __builtin_prefetch(static_cast<const Fiber*>(next)->scope, 1);
  __builtin_prefetch(next->next);
}

}  // namespace weft::detail
