#include "dispatch/thread_memory.hpp"

#include <pthread.h>

#include <cerrno>

#include "base/tsan.hpp"
#include "stack/tools.hpp"

namespace weft::detail {

ThreadMemory ThreadMemory::above(const void* frame) noexcept {
  ThreadMemory memory;
  // TSan leaves the thread pointer all over a stack. No fiber would move, and so the build that
  // checks weft itself for races would never see a migration.
  if (under_tsan() && !announcing()) {
    memory.first_ = reinterpret_cast<std::uintptr_t>(&errno);
    memory.size_ = sizeof errno;
    return memory;
  }
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) {
    memory.size_ = UINTPTR_MAX;  // out of memory: assume that any word points here
    return memory;
  }
  void* lowest = nullptr;
  std::size_t size = 0;
  pthread_attr_getstack(&attributes, &lowest, &size);
  pthread_attr_destroy(&attributes);
  memory.first_ = reinterpret_cast<std::uintptr_t>(frame) + 2 * sizeof(void*);
  memory.size_ = reinterpret_cast<std::uintptr_t>(lowest) + size - memory.first_;
  return memory;
}

// It reads padding and dead variables, and words that other threads may be writing.
__attribute__((no_sanitize("address", "thread"))) bool ThreadMemory::is_referenced_by(
    const ExecutionContext& suspended) const noexcept {
  using Word [[gnu::may_alias]] = std::uintptr_t;
  const auto* word = static_cast<const Word*>(suspended.sp);
  const auto* const top = static_cast<const Word*>(suspended.stack->top());
  // Inside a generator, the live frames are spread over stacks that we cannot find.
  if (word < suspended.stack->bottom() || word > top) return true;
  bool found = false;
  for (; word < top; ++word) found |= *word - first_ < size_;
  return vouch_for(found);
}

}  // namespace weft::detail
