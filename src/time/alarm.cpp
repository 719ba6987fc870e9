#include "time/alarm.hpp"

#include <algorithm>
#include <new>
#include <weft/time/time.hpp>

#include "wait/wait.hpp"

namespace weft {
namespace detail {
namespace {

void ring(Thread&, void* target, WakeList& woken) noexcept {
  auto& node = *static_cast<WaitNode*>(target);
  if (node.claim()) woken.add(*node.waiter);
}

bool sleep_until(Thread& thread, Nanos deadline, Cancellable cancellable) {
  Operation operation{nullptr, nullptr, nullptr, deadline};
  return wait_for<FutureAlarm>(thread, operation, cancellable);
}

}  // namespace

bool Alarm::enlist(Thread& thread, WaitNode& node) {
  static_assert(sizeof(Timer) <= sizeof(node.scratch));
  const Nanos deadline = node.operation->value;
  if (deadline == never) return true;
  Timer& timer = *new (node.scratch) Timer{ring, &node, nullptr, Timer::not_queued};
  const bool travels = node.waiter->sleep == Waiter::Sleep::travels;
  start_timer(thread, timer, deadline, travels ? FiredBy::any_thread : FiredBy::this_thread);
  return true;
}

void Alarm::withdraw(Thread& thread, WaitNode& node) noexcept {
  if (node.operation->value == never) return;
  stop_timer(thread, *std::launder(reinterpret_cast<Timer*>(node.scratch)));
}

bool poll_until(bool (*done)(void*), void* subject, Nanos deadline) {
  for (Nanos pause = 20 * microsecond; !done(subject);
       pause = std::min(2 * pause, 5 * millisecond)) {
    const Nanos left = deadline - monotonic_now();
    if (left <= 0) return false;
    Thread& thread = this_thread();
    try {
      sleep_until(thread, now_on(thread) + std::min(pause, left), Cancellable::no);
    } catch (const std::exception&) {
      static_cast<void>(yield_unless_cancelled());  // there is no timer to be had
    }
  }
  return true;
}

bool sleep_for_unless_cancelled(Duration duration) {
  if (duration <= Duration::zero()) return yield_unless_cancelled();
  Thread& thread = this_thread_on_entry();
  return sleep_until(thread, after(now_on(thread), duration.count()), Cancellable::yes);
}

bool sleep_until_unless_cancelled(TimePoint time) {
  Thread& thread = this_thread_on_entry();
  const Nanos deadline = time.time_since_epoch().count();
  if (deadline <= now_on(thread)) return yield_unless_cancelled();
  return sleep_until(thread, deadline, Cancellable::yes);
}

}  // namespace detail

TimePoint now() { return TimePoint{Duration{detail::now_on(detail::this_thread_on_entry())}}; }

}  // namespace weft
