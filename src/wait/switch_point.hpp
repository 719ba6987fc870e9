// Where sim::explore may let another fiber run, as a second thread could.
#pragma once

#include "fiber/thread.hpp"

namespace weft::detail {

/// sim/ defines it.
[[gnu::cold]] void consider_switching(Thread&) noexcept;

/// Goes before an operation that takes something, and after one that gives something. Hold no lock.
/// Cancellable waits need none before them, since CancelScope::explored diverts their check.
[[gnu::always_inline]] inline void switch_point(Thread& thread) noexcept {
  if (thread.exploring) [[unlikely]]
    consider_switching(thread);
}

/// A switch point at each end of an operation that does not wait. Declare it before any lock.
class SwitchPoints {
 public:
  [[gnu::always_inline]] explicit SwitchPoints(Thread& own) noexcept : thread{own} {
    switch_point(thread);
  }
  SwitchPoints(const SwitchPoints&) = delete;
  SwitchPoints& operator=(const SwitchPoints&) = delete;
  [[gnu::always_inline]] ~SwitchPoints() { switch_point(thread); }

  Thread& thread;
};

}  // namespace weft::detail
