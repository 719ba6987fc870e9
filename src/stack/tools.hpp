// The sanitizers and Valgrind, found at run time, so that one ordinary build of the library serves
// programs with and without them. A weak function is null unless its runtime is in the process.
#pragma once

#include <cstddef>

#include "base/tsan.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** fake_stack, const void* bottom,
                                                  std::size_t size);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* fake_stack, const void** old_bottom,
                                                   std::size_t* old_size);
[[gnu::weak]] void* __asan_region_is_poisoned(void* begin, std::size_t size);
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void* begin, std::size_t size);
[[gnu::weak]] void* __asan_get_current_fake_stack();
[[gnu::weak]] void* __asan_addr_is_in_fake_stack(void* fake_stack, void* address, void** begin,
                                                 void** end);
[[gnu::weak]] void __lsan_disable();
[[gnu::weak]] void __lsan_enable();
[[gnu::weak]] void* __tsan_get_current_fiber();
[[gnu::weak]] void* __tsan_create_fiber(unsigned flags);
[[gnu::weak]] void __tsan_destroy_fiber(void* fiber);
[[gnu::weak]] void __tsan_switch_to_fiber(void* fiber, unsigned flags);
[[gnu::weak]] void AnnotateIgnoreSyncBegin(const char* file, int line);
[[gnu::weak]] void AnnotateIgnoreSyncEnd(const char* file, int line);
[[gnu::weak]] void AnnotateBenignRaceSized(const char* file, int line, const volatile void* begin,
                                           std::size_t size, const char* description);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace weft::detail {

struct Stack;

inline bool under_asan() noexcept { return __asan_region_is_poisoned != nullptr; }
inline bool under_lsan() noexcept { return __lsan_disable != nullptr; }
bool under_valgrind() noexcept;

/// Returns `answer`, which Valgrind is to trust though it came from uninitialised memory.
bool vouch_for(bool answer) noexcept;

/// Called when a stack gets its header, and before it loses it.
void introduce_to_tools(Stack& stack) noexcept;
void withdraw_from_tools(Stack& stack) noexcept;

}  // namespace weft::detail
