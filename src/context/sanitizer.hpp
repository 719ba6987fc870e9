// Telling ThreadSanitizer of the orderings that it cannot see in an uninstrumented library.
#pragma once

#include "stack/tools.hpp"

namespace weft::detail {

/// True if the library itself is instrumented, so that TSan sees its atomics and its plain data.
extern const bool built_with_tsan;

inline bool under_sanitizer() noexcept { return under_asan() || under_lsan() || under_tsan(); }

/// All that the caller has done happens before whatever follows a later announce_acquire(key).
inline void announce_release(const void* key) noexcept {
  if (under_tsan()) [[unlikely]] {
    __tsan_release(const_cast<void*>(key));
  }
}

inline void announce_acquire(const void* key) noexcept {
  if (under_tsan()) [[unlikely]] {
    __tsan_acquire(const_cast<void*>(key));
  }
}

}  // namespace weft::detail
