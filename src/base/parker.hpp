// Putting one thread to sleep, and waking it.
#pragma once

#include <cstdint>

#include "base/atomic.hpp"
#include "base/clock.hpp"
#include "base/kernel.hpp"

namespace weft::detail {

/// A wake-up that comes first is remembered, so the sleeper checks its condition, parks, and checks
/// again. The waker makes the condition true and then unparks; both use seq_cst on the condition.
class Parker {
 public:
  /// Only the owning thread parks. May return early.
  void park_until(Nanos deadline) noexcept {
    std::uint32_t expected = awake;
    if (state_.compare_exchange_strong(expected, sleeping, seq_cst)) {
      futex_wait(state_, sleeping, deadline);
    }
    state_.exchange(awake, seq_cst);
  }

  void unpark() noexcept {
    // A busy thread stays `notified`, so waking it again writes nothing.
    if (state_.load(seq_cst) == notified) return;
    if (state_.exchange(notified, seq_cst) == sleeping) futex_wake(state_);
  }

 private:
  enum : std::uint32_t { awake, notified, sleeping };

  // Wakers write `notified`, and the owner the others. The owner's exchange pairs with the waker's
  // load: either the waker sees `awake` and writes again, or the owner sees the condition.
  Atomic<std::uint32_t> state_{awake};
};

}  // namespace weft::detail
