#include <weft/wait/cancellation.hpp>

#include "fiber/prefetch.hpp"
#include "wait/cancellation.hpp"
#include "wait/sleep.hpp"

namespace weft::detail {
namespace {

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
  } else {
    yield_unpinned(thread, strand);
  }
  return !notice_cancellation(strand);
}

}  // namespace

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
