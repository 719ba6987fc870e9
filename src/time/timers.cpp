#include "time/timers.hpp"

#include <algorithm>

#include "base/chore.hpp"
#include "base/immortal.hpp"
#include "wait/sleep.hpp"

namespace weft::detail {
namespace {

// A worker that is this late with a timer is stuck in a fiber.
constexpr Nanos worker_grace = 500 * microsecond;

// Bounds how long a queue stays locked.
constexpr int most_fired_at_once = 256;

class TimerBackstop final : public Chore {
 public:
  void watch(ThreadTimers& timers) noexcept {
    timers.next = all_.load(relaxed);
    while (!all_.compare_exchange_weak(timers.next, &timers, release, relaxed)) {
    }
  }

 private:
  Nanos run(Nanos now) noexcept override { return visit(now, false); }
  bool finish() noexcept override { return visit(monotonic_now(), true) == never; }

  Nanos visit(Nanos now, bool regardless) noexcept {
    Nanos due = never;
    for (ThreadTimers* timers = all_.load(acquire); timers != nullptr; timers = timers->next) {
      due = std::min(due, timers->watched.back_up(this_thread(), now, regardless));
    }
    return due;
  }

  // Threads only ever add to it. Their release pairs with the acquire in visit().
  Atomic<ThreadTimers*> all_{nullptr};
};

ThreadTimers& timers_of(Thread& thread) {
  if (thread.timers == nullptr) [[unlikely]] {
    thread.own_timers = thread.timers = new ThreadTimers;
    immortal<TimerBackstop>().watch(*thread.timers);
  }
  return *thread.timers;
}

}  // namespace

void TimerQueue::insert(Timer& timer, Nanos deadline) {
  heap_.insert(timer, deadline);
  timer.queue = this;
  earliest_.set(heap_.earliest());
}

void TimerQueue::add(Thread& thread, Timer& timer, Nanos deadline) {
  const Locked locked{thread.bias, lock_};
  insert(timer, deadline);
}

void TimerQueue::add_watched(Thread& thread, Timer& timer, Nanos deadline, Nanos grace) {
  const Locked locked{thread.bias, lock_};
  const Nanos late = std::min(after(deadline, grace), never - 1);
  grace_ = grace;
  if (const Nanos promised = backstop_at_.get(); late < promised) {
    // Set first: the chore's mutex shows it to the visit that schedule() brings about.
    backstop_at_.set(late);
    try {
      immortal<TimerBackstop>().schedule(late);
    } catch (...) {
      backstop_at_.set(promised);
      throw;
    }
  }
  insert(timer, deadline);
}

void TimerQueue::remove(Thread& thread, Timer& timer) noexcept {
  const Locked locked{thread.bias, lock_};
  if (timer.position == Timer::not_queued) return;
  heap_.remove(timer);
  earliest_.set(heap_.earliest());
}

void TimerQueue::fire(Thread& thread, Nanos now) noexcept {
  do {
    WakeList woken{thread};
    const Locked locked{thread.bias, lock_};
    for (int i = 0; i < most_fired_at_once && heap_.earliest() <= now; ++i) {
      Timer& timer = heap_.first();
      heap_.remove(timer);
      timer.fire(thread, timer.target, woken);
    }
    earliest_.set(heap_.earliest());
  } while (earliest() <= now);
}

Nanos TimerQueue::back_up(Thread& thread, Nanos now, bool regardless) noexcept {
  if (const Nanos promised = backstop_at_.get(); promised > now && !regardless) return promised;
  fire_due(thread, now);
  const Locked locked{thread.bias, lock_};
  const Nanos first = heap_.earliest();
  backstop_at_.set(first == never ? never : std::min(after(first, grace_), never - 1));
  return backstop_at_.get();
}

Nanos ThreadTimers::pump(Thread& thread) noexcept {
  if (own.earliest() != never) own.fire_due(thread, monotonic_now());
  return own.earliest();
}

void start_timer(Thread& thread, Timer& timer, Nanos deadline, FiredBy fired_by) {
  if (thread.virtual_time != nullptr && !thread.strand->is_thread()) [[unlikely]] {
    thread.virtual_time->timers.add(thread, timer, deadline);
  } else if (fired_by == FiredBy::this_thread) {
    timers_of(thread).own.add(thread, timer, deadline);
  } else {
    const Nanos grace = thread.processor != nullptr ? worker_grace : 0;
    timers_of(thread).watched.add_watched(thread, timer, deadline, grace);
  }
}

}  // namespace weft::detail
