// Finding out whether a suspended fiber still points at the thread that it ran on.
//
// Compilers keep the address of errno, and the thread pointer, in registers across calls. Those can
// only be in a suspended fiber's saved registers or its live stack.
#pragma once

#include <cstdint>

#include "context/switch.hpp"

namespace weft::detail {

/// A thread's static TLS and its control block.
class ThreadMemory {
 public:
  /// Of the calling thread, which is not the main one: both lie above its outermost `frame`.
  static ThreadMemory above(const void* frame) noexcept;

  bool is_referenced_by(const ExecutionContext& suspended) const noexcept;

 private:
  std::uintptr_t first_ = 0;
  std::uintptr_t size_ = 0;
};

}  // namespace weft::detail
