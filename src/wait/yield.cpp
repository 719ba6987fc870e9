#include <weft/wait/cancellation.hpp>

#include "fiber/prefetch.hpp"
#include "wait/cancellation.hpp"
#include "wait/sleep.hpp"

namespace weft::detail {
namespace {

/// Whether `strand` is a resident that has nothing to attend to.
[[gnu::always_inline]] inline bool is_carefree(const Strand& strand) noexcept {
  return strand.waiter.sleep == Waiter::Sleep::stays &&
         static_cast<const Fiber&>(strand).resident &&
         !strand.scope->has(CancelScope::needs_attention);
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
  if (thread == nullptr || thread->slots.hooked) [[unlikely]]
    return yield_slowly();
  Strand& strand = *thread->strand;
  if (!is_carefree(strand)) [[unlikely]]
    return yield_slowly();
  auto& self = static_cast<Fiber&>(strand);
  auto* const next = static_cast<Fiber*>(thread->processor->try_swap(*thread, self));
  if (next == nullptr) [[unlikely]]
    return yield_slowly();
  prefetch_record(next->next);
  thread->strand = next;
  const void* const message = switch_unhooked(thread->slots, self.context, next->context, nullptr);
  if (message != nullptr || self.scope->has(CancelScope::needs_attention)) [[unlikely]] {
    return end_yield(self, message);
  }
  return true;
}

}  // namespace weft::detail
