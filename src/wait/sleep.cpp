#include "wait/sleep.hpp"

#include <algorithm>
#include <thread>
#include <utility>

#include "base/os_thread.hpp"

namespace weft::detail {
namespace {

// About what it costs to sleep on a futex and be woken.
constexpr Nanos spin_before_blocking = 10 * microsecond;

/// Returns when the thread has more to do.
Nanos serve_pumps(Thread& thread, const Strand& strand) noexcept {
  Nanos due = thread.own_timers != nullptr ? thread.own_timers->pump(thread) : never;
  if (&strand != &thread.own_strand) return due;  // a dispatcher must not be entered twice
  // By index, since a fiber that runs here may make another loop.
  for (std::size_t i = 0; i < thread.loops.size(); ++i) {
    if (const auto loop = thread.loops[i].lock()) due = std::min(due, loop->pump(thread));
  }
  return due;
}

bool spin_for(Thread& thread, const Waiter& waiter) noexcept {
  if (thread.parker.shares_cpu_with_waker()) return false;
  const Nanos until = monotonic_now() + spin_before_blocking;
  while (!waiter.is_signalled()) {
    if (monotonic_now() >= until) return false;
    thread.parker.poll();
    cpu_relax();
  }
  return true;
}

void block(Thread& thread, Strand& strand) noexcept {
  for (bool first = true; !strand.waiter.is_signalled(); first = false) {
    const Nanos due = serve_pumps(thread, strand);
    if (first && due == never && spin_for(thread, strand.waiter)) return;
    if (due == never) expect_not_forked();
    if (due == 0) {
      thread.parker.poll();  // a loop that always has work must not starve our own descriptors
    } else if (!strand.waiter.is_signalled()) {
      thread.parker.park_until(due);
    }
  }
}

/// Woken fibers of one other worker, which go to its inbox together.
class Convoy {
 public:
  void add(Work& work) noexcept {
    constexpr unsigned longest = 64;
    if (size_ == longest || (size_ != 0 && work.home != newest_->home)) send();
    if (size_++ == 0) oldest_ = &work;
    work.next = std::exchange(newest_, &work);
  }

  void send() noexcept {
    if (std::exchange(size_, 0) != 0) newest_->home->post(*newest_, *oldest_);
  }

 private:
  Work* newest_ = nullptr;
  Work* oldest_ = nullptr;
  unsigned size_ = 0;
};

void requeue(Thread& thread, Fiber& fiber) noexcept { schedule(thread, fiber, Lane::woken); }

void requeue_if_woken(Thread& thread, Fiber& fiber) noexcept {
  if (fiber.waiter.meet()) requeue(thread, fiber);
}

[[gnu::always_inline]] inline void suspend_unpinned(Thread& thread, Fiber& fiber,
                                                    void (*then)(Thread&,
                                                                 Fiber&) noexcept) noexcept {
  if (fiber.pinned && fiber.home != nullptr) fiber.home->settle(fiber);  // on a limited view
  suspend_then(thread, fiber, then);
}

}  // namespace

void sleep_unpinned(Thread& thread, Strand& strand) noexcept {
  if (strand.is_thread()) return block(thread, strand);
  suspend_unpinned(thread, static_cast<Fiber&>(strand), requeue_if_woken);
}

void yield_unpinned(Thread& thread, Strand& strand) noexcept {
  if (!strand.is_thread()) return suspend_unpinned(thread, static_cast<Fiber&>(strand), requeue);
  serve_pumps(thread, strand);
  std::this_thread::yield();
}

void wake_slowly(Thread& thread, Waiter& waiter) noexcept {
  if (tracing.load(relaxed) && waiter.sleep != Waiter::Sleep::blocks) [[unlikely]]
    trace_wake(thread, *waiter.work);
  if (waiter.sleep == Waiter::Sleep::travels) {
    if (waiter.meet()) schedule(thread, *waiter.work, Lane::woken);
    return;
  }
  if (waiter.sleep == Waiter::Sleep::stays) return send_home(thread, *waiter.work);
  Parker& parker = waiter.thread->parker;  // the waiter may be gone once it is signalled
  waiter.signal();
  parker.unpark();
}

void wake_many(Thread& thread, Waiter& first) noexcept {
  Convoy convoy;
  for (Waiter* next = &first; next != nullptr;) {
    Waiter& waiter = *std::exchange(next, next->next);
    if (waiter.sleep == Waiter::Sleep::stays && waiter.work->home != thread.processor &&
        !tracing.load(relaxed)) {
      announce_release(&waiter);
      convoy.add(*waiter.work);
    } else {
      // Waking one that travels may run users' code, which may depend on those before it.
      if (waiter.sleep == Waiter::Sleep::travels) convoy.send();
      wake(thread, waiter);
    }
  }
  convoy.send();
}

}  // namespace weft::detail
