// How each kind of strand sleeps and is woken. This is all that differs between them.
#pragma once

#include "base/list.hpp"
#include "fiber/fiber.hpp"
#include "fiber/observation.hpp"
#include "fiber/schedule.hpp"

namespace weft::detail {

void sleep_unpinned(Thread&, Strand&) noexcept;
void yield_unpinned(Thread&, Strand&) noexcept;
void wake_slowly(Thread&, Waiter&) noexcept;

/// Returns once whoever claimed the strand's waiter has woken it.
[[gnu::always_inline]] inline void sleep(Thread& thread, Strand& strand, bool long_lived) noexcept {
  if (strand.waiter.sleep != Waiter::Sleep::stays) [[unlikely]] {
    return sleep_unpinned(thread, strand);
  }
  auto& fiber = static_cast<Fiber&>(strand);
  if (long_lived) fiber.home->settle_to_wait(fiber);
  suspend_staying(thread, fiber);
}

/// Wakes a waiter that the caller has claimed. Hold no lock: a dispatcher's code may run.
[[gnu::always_inline]] inline void wake(Thread& thread, Waiter& waiter) noexcept {
  announce_release(&waiter);
  if (waiter.sleep != Waiter::Sleep::stays || tracing.load(relaxed)) [[unlikely]]
    return wake_slowly(thread, waiter);
  send_home(thread, *waiter.work);
}

/// The same for a chain of them.
void wake_many(Thread&, Waiter& first) noexcept;

/// Waiters that were claimed under a lock. Declare it before the lock, and it wakes them after.
class WakeList {
 public:
  explicit WakeList(Thread& thread) noexcept : thread_{thread} {}
  WakeList(const WakeList&) = delete;
  WakeList& operator=(const WakeList&) = delete;
  [[gnu::always_inline]] ~WakeList() {
    Waiter* const first = claimed_.front();
    if (first == nullptr) return;
    first->next == nullptr ? wake(thread_, *first) : wake_many(thread_, *first);
  }

  void add(Waiter& claimed) noexcept { claimed_.push(claimed); }

 private:
  Thread& thread_;
  Queue<Waiter> claimed_;
};

}  // namespace weft::detail
