// What ThreadSanitizer has to be told when the program is instrumented and the library is not.
//
// It sees none of the library's atomics, and a pool's switches order nothing, or they would hide
// the races between fibers. So each hand-off that users may rely on is announced: by a BiasedLock,
// by wake(), or where it happens. It does see the library's calls of malloc, mmap and memcpy.
#pragma once

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {
[[gnu::weak]] void __tsan_acquire(void* address);
[[gnu::weak]] void __tsan_release(void* address);
[[gnu::weak]] void AnnotateIgnoreWritesBegin(const char* file, int line);
[[gnu::weak]] void AnnotateIgnoreWritesEnd(const char* file, int line);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace weft::detail {

inline bool under_tsan() noexcept { return __tsan_acquire != nullptr; }

/// An instrumented library announces nothing, so that TSan checks its real orderings.
[[gnu::always_inline]] inline bool announcing() noexcept {
#if defined(__SANITIZE_THREAD__)
  return false;
#elif defined(__has_feature)
  return !__has_feature(thread_sanitizer) && __builtin_expect(under_tsan(), false);
#else
  return __builtin_expect(under_tsan(), false);
#endif
}

/// All that the caller has done happens before whatever follows a later announce_acquire(key).
[[gnu::always_inline]] inline void announce_release(const void* key) noexcept {
  if (announcing()) __tsan_release(const_cast<void*>(key));
}

[[gnu::always_inline]] inline void announce_acquire(const void* key) noexcept {
  if (announcing()) __tsan_acquire(const_cast<void*>(key));
}

/// Acquires `key` if `observed`, and returns that.
[[gnu::always_inline]] inline bool announce_acquire_if(bool observed, const void* key) noexcept {
  if (observed) announce_acquire(key);
  return observed;
}

/// While this lives, TSan overlooks the caller's reads and writes. It is for memory that passes
/// between fibers with no hand-off that users may rely on.
class Unobserved {
 public:
  Unobserved() noexcept {
    if (announcing()) AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
  }
  Unobserved(const Unobserved&) = delete;
  Unobserved& operator=(const Unobserved&) = delete;
  ~Unobserved() {
    if (announcing()) AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
  }
};

}  // namespace weft::detail
