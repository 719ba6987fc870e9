#include "wait/sleep.hpp"

#include <algorithm>
#include <thread>
#include <utility>
#include <weft/wait/cancellation.hpp>

#include "base/os_thread.hpp"
#include "wait/cancellation.hpp"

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

bool spin_for(Thread& thread, const Waiter& waiter, Nanos deadline) noexcept {
  if (thread.parker.shares_cpu_with_waker()) return false;
  const Nanos until = std::min(deadline, monotonic_now() + spin_before_blocking);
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
    if (first && due == never && spin_for(thread, strand.waiter, due)) return;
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

/// The fiber that a yield goes to, if the caller is a resident and the switch is all there is to
/// do.
[[gnu::always_inline]] inline Fiber* plain_successor(const Thread& thread) noexcept {
  const Strand& strand = *thread.strand;
  if (strand.waiter.sleep != Waiter::Sleep::stays || !static_cast<const Fiber&>(strand).resident ||
      strand.scope->has(CancelScope::needs_attention) || thread.slots.hooked) [[unlikely]] {
    return nullptr;
  }
  Work* const next = thread.processor->plain_next();
  return next != nullptr && resumes_directly(thread, *next) ? static_cast<Fiber*>(next) : nullptr;
}

[[gnu::noinline]] bool end_yield(Strand& strand, const void* message) noexcept {
  run_sequel(*strand.thread, message);
  return !notice_cancellation(strand);
}

[[gnu::noinline]] bool yield_slowly() {
  Thread& thread = this_thread_on_entry();
  Strand& strand = *thread.strand;
  if (notice_cancellation(strand)) return false;
  if (strand.waiter.sleep == Waiter::Sleep::stays) {
    auto& fiber = static_cast<Fiber&>(strand);
    Processor& processor = *fiber.home;
    processor.settle(fiber);
    Work* const next = processor.next(thread, Processor::After::suspending);
    processor.keep(fiber);
    switch_to(thread, fiber, next, nullptr);
  } else if (!strand.is_thread()) {
    suspend_unpinned(thread, static_cast<Fiber&>(strand), requeue);
  } else {
    serve_pumps(thread, strand);
    std::this_thread::yield();
  }
  return !notice_cancellation(strand);
}

}  // namespace

void sleep_unpinned(Thread& thread, Strand& strand) noexcept {
  if (strand.is_thread()) return block(thread, strand);
  suspend_unpinned(thread, static_cast<Fiber&>(strand), requeue_if_woken);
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
      wake(thread, waiter);
    }
  }
  convoy.send();
}

// All that is rare is in tail calls, so that this needs next to no frame.
bool yield_unless_cancelled() {
  Thread* const thread = current_thread;
  Fiber* const next = thread != nullptr ? plain_successor(*thread) : nullptr;
  if (next == nullptr) [[unlikely]]
    return yield_slowly();
  auto& self = static_cast<Fiber&>(*thread->strand);
  Processor& processor = *thread->processor;
  processor.take_plain_next();
  if (next->next != nullptr) prefetch_record(next->next);
  processor.keep(self);
  thread->strand = next;
  const void* const message = switch_unhooked(thread->slots, self.context, next->context, nullptr);
  if (message != nullptr || self.scope->has(CancelScope::needs_attention)) [[unlikely]] {
    return end_yield(self, message);
  }
  return true;
}

}  // namespace weft::detail
