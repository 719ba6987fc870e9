// Who fires which timer.
//
// Each thread has two queues. Its own holds the sleeps of code that only it can run, so only it
// fires them. The watched one holds timeouts and the sleeps of fibers that can run elsewhere: a
// worker fires those too, but the background thread steps in if it is late.
#pragma once

#include "base/biased_lock.hpp"
#include "base/counter.hpp"
#include "fiber/thread.hpp"
#include "time/timer_heap.hpp"

namespace weft::detail {

class TimerQueue {
 public:
  TimerQueue() noexcept {
    earliest_.set(never);
    backstop_at_.set(never);
  }

  Nanos earliest() const noexcept { return earliest_.get(); }
  Nanos peek_earliest() const noexcept { return earliest_.peek(); }

  void add(Thread&, Timer&, Nanos deadline);
  /// The same, and the background thread fires it if nobody has by `grace` after the deadline.
  void add_watched(Thread&, Timer&, Nanos deadline, Nanos grace);
  /// Afterwards the timer is not firing, and never will.
  void remove(Thread&, Timer&) noexcept;

  void fire_due(Thread& thread, Nanos now) noexcept {
    if (earliest() <= now) fire(thread, now);
  }

  /// The background thread's visit. Returns when it has to come again.
  Nanos back_up(Thread&, Nanos now, bool regardless) noexcept;

 private:
  void insert(Timer&, Nanos deadline);
  void fire(Thread&, Nanos now) noexcept;

  BiasedLock lock_{BiasedLock::Announced::no};  // guards all writes
  TimerHeap heap_;
  Counter<Nanos> earliest_;     // the heap's, for those who look without the lock
  Counter<Nanos> backstop_at_;  // the background thread has promised to come by then
  Nanos grace_ = 0;
};

struct ThreadTimers final : Pump {
  Nanos pump(Thread&) noexcept override;

  TimerQueue own;
  TimerQueue watched;
  ThreadTimers* next = nullptr;
};

/// The clock and the timers of a thread under sim::run.
struct VirtualTime {
  Nanos now = 0;
  TimerQueue timers;
};

inline Nanos now_on(const Thread& thread) noexcept {
  if (thread.virtual_time != nullptr) [[unlikely]]
    return thread.virtual_time->now;
  return monotonic_now();
}

enum class FiredBy : bool { this_thread, any_thread };

/// `timer` has its `fire` and `target` set. Throws if memory or threads have run out.
void start_timer(Thread&, Timer& timer, Nanos deadline, FiredBy);

inline void stop_timer(Thread& thread, Timer& timer) noexcept {
  timer.queue->remove(thread, timer);
}

}  // namespace weft::detail
