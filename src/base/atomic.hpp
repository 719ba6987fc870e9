// The one alias for atomics, so that a model checker can stand in for the hardware.
#pragma once

#ifdef WEFT_ATOMICS_HEADER
#include WEFT_ATOMICS_HEADER
#else

#include <atomic>
#include <cstddef>

namespace weft::detail {

template <class T>
using Atomic = std::atomic<T>;

inline constexpr auto relaxed = std::memory_order_relaxed;
inline constexpr auto acquire = std::memory_order_acquire;
inline constexpr auto release = std::memory_order_release;
inline constexpr auto acq_rel = std::memory_order_acq_rel;
inline constexpr auto seq_cst = std::memory_order_seq_cst;

inline void full_fence() noexcept {
#ifdef __SANITIZE_THREAD__
  __sync_synchronize();  // GCC warns of the standard fence here, though no data depends on ours
#else
  std::atomic_thread_fence(seq_cst);
#endif
}

/// The free half of an asymmetric fence. It orders only against heavy_fence().
inline void light_fence() noexcept { std::atomic_signal_fence(seq_cst); }

inline void cpu_relax() noexcept {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb" ::: "memory");
#else
  light_fence();
#endif
}

inline constexpr std::size_t cache_line = 64;

}  // namespace weft::detail

#endif
