// Putting one thread to sleep, and waking it.
#pragma once

#include <sched.h>

#include <cstdint>
#include <utility>

#include "base/atomic.hpp"
#include "base/clock.hpp"
#include "base/counter.hpp"
#include "base/kernel.hpp"
#include "base/poller.hpp"

namespace weft::detail {

/// A wake-up that comes first is remembered, so the sleeper checks its condition, parks, and checks
/// again. The waker makes the condition true and then unparks; both use seq_cst on the condition.
class Parker {
 public:
  Parker() noexcept { wakers_cpu_.set(no_cpu); }

  /// Only the owning thread parks. May return early, and may wake the waiters of descriptors.
  void park_until(Nanos deadline) noexcept {
    wakers_cpu_.set(no_cpu);
    std::uint32_t expected = awake;
    if (state_.compare_exchange_strong(expected, polls_ ? polling : sleeping, seq_cst)) {
      polls_ ? poller_->wait(deadline) : futex_wait(state_, sleeping, deadline);
    }
    state_.exchange(awake, seq_cst);
    if (polls_) poller_->deliver();
  }

  void unpark() noexcept {
    // A busy thread stays `notified`, so waking it again writes nothing.
    if (state_.load(seq_cst) == notified) return;
    const std::uint32_t before = state_.exchange(notified, seq_cst);
    if (before != sleeping && before != polling) return;
    wakers_cpu_.set(sched_getcpu());
    before == sleeping ? futex_wake(state_) : poller_->interrupt();
  }

  /// If the caller is on the CPU that it was last woken from, to spin only keeps its waker out.
  bool shares_cpu_with_waker() const noexcept { return wakers_cpu_.get() == sched_getcpu(); }

  // Only the owning thread calls these three.
  /// From now on it sleeps in `poller`, which is the same one each time.
  void start_polling(Poller& poller) noexcept {
    if (poller_ == nullptr) poller_ = &poller;
    polls_ = true;
  }
  void stop_polling() noexcept {
    if (std::exchange(polls_, false)) poller_->close();
  }
  void poll() noexcept {
    if (polls_) poller_->poll();
  }

 private:
  static constexpr int no_cpu = -2;  // not even what a failed sched_getcpu() gives
  enum : std::uint32_t { awake, notified, sleeping, polling };

  // Wakers write `notified`, and the owner the others. The owner's exchange pairs with the waker's
  // load: either the waker sees `awake` and writes again, or the owner sees the condition.
  Atomic<std::uint32_t> state_{awake};
  Counter<int> wakers_cpu_;  // a hint: the owner clears it, and whoever ends its sleep sets it
  bool polls_ = false;
  Poller* poller_ = nullptr;  // written once; `polling` shows it to wakers
};

}  // namespace weft::detail
