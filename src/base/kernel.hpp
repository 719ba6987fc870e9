// What the synchronisation protocols ask of the kernel. A model checker supplies its own versions.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/atomic.hpp"
#include "base/clock.hpp"

namespace weft::detail {

/// Sleeps while `word` holds `expected`, until `deadline` at most. May return early.
void futex_wait(Atomic<std::uint32_t>& word, std::uint32_t expected, Nanos deadline) noexcept;
void futex_wake(Atomic<std::uint32_t>& word) noexcept;

/// Whether heavy_fence() works here. The first call is cheapest while the process has one thread.
bool heavy_fence_available() noexcept;

/// Makes every light_fence() of every thread act as a full fence against this one.
void heavy_fence() noexcept;

inline void relax_for(std::size_t pauses) noexcept {
  for (; pauses != 0; --pauses) cpu_relax();
}

/// For waiting out another thread's few instructions, even if the kernel has preempted it.
class Backoff {
 public:
  void pause() noexcept;

 private:
  unsigned rounds_ = 0;
};

/// Keeps errno across the library's own system calls.
class ErrnoKeeper {
 public:
  ErrnoKeeper() noexcept;
  ErrnoKeeper(const ErrnoKeeper&) = delete;
  ErrnoKeeper& operator=(const ErrnoKeeper&) = delete;
  ~ErrnoKeeper();

 private:
  int saved_;
};

}  // namespace weft::detail
