#include "fiber/fiber.hpp"

#include <new>
#include <utility>

#include "fiber/observation.hpp"
#include "fiber/prefetch.hpp"
#include "fiber/schedule.hpp"

namespace weft::detail {
namespace {

std::string_view name_of_owner(const Stack& stack) noexcept {
  const Work* body = static_cast<const Fiber*>(stack.record())->body;
  return body->kind->name(*body);
}

/// Throws if there is no stack to be had.
[[gnu::always_inline]] inline Fiber& new_fiber(Thread& thread, const Work& body) {
  static_assert(sizeof(Fiber) <= Stack::record_bytes);
  Stack& stack = *thread.stacks.take(body.size_class);
  // A fiber that has ended leaves its record as good as new.
  if (stack.owner_name != name_of_owner || thread.slots.hooked) [[unlikely]] {
    stack.owner_name = name_of_owner;
    new (stack.record()) Fiber{stack};
  }
  Fiber& fiber = *std::launder(static_cast<Fiber*>(stack.record()));
  fiber.thread = &thread;
  return fiber;
}

[[gnu::always_inline]] inline void assign(Fiber& fiber, Work& body, bool direct) noexcept {
  fiber.body = &body;
  fiber.dispatcher = body.dispatcher;
  fiber.set_pinned(body.pinned, direct);
}

[[gnu::always_inline]] inline bool run_body(Fiber& fiber, const FloatModes& modes) noexcept {
  modes.apply();
  announce_acquire(fiber.body);
  return fiber.body->kind->run(fiber, *fiber.body);
}

[[gnu::always_inline]] inline Exit leave(Thread& thread, Fiber& self,
                                         ExecutionContext& to) noexcept {
  thread.stacks.give(self.context.stack);
  return leave_context(thread.slots, self.context, to, nullptr);
}

Exit direct_main(void* argument) noexcept {
  Fiber& self = *static_cast<Fiber*>(argument);
  if (self.on_entry != nullptr) announce_acquire(self.body);  // the sequel may use the pool
  run_sequel(*self.thread, self.on_entry);
  while (true) {
    const bool ended = run_body(self, self.home->modes);
    Thread& thread = *self.thread;
    Processor& processor = *thread.processor;
    processor.dismiss(self);
    Work* const next =
        processor.next(thread, ended ? Processor::After::ending : Processor::After::suspending);
    if (next != nullptr && !announcing()) [[likely]] {
      if (resumes_directly(thread, *next)) {
        auto& fiber = static_cast<Fiber&>(*next);
        if (fiber.resident && fiber.next != nullptr) {
          prefetch_top_of_stack(fiber.next);
          __builtin_prefetch(fiber.body, 1);
        }
        thread.strand = &fiber;
        return leave(thread, self, fiber.context);
      }
      if (!next->is_fiber() && next->size_class == self.size_class &&
          processor.starts_directly(*next)) {
        processor.admit(self);
        assign(self, *next, true);  // it takes over this stack, with no switch
        *thread.slots.error_number = 0;
        continue;
      }
    }
    processor.handoff = next;
    thread.strand = &thread.own_strand;
    const Exit exit = leave(thread, self, thread.own_context);
    // To TSan a stack is a thread, so it sees no race between bodies that share one.
    if (announcing()) thread.stacks.bury_newest(self.size_class);
    return exit;
  }
}

Exit hosted_main(void* argument) noexcept {
  Fiber& self = *static_cast<Fiber*>(argument);
  run_body(self, self.home != nullptr ? self.home->modes : FloatModes::standard());
  if (self.home != nullptr) self.home->dismiss(self);
  return leave(*self.thread, self, *self.host);
}

[[gnu::always_inline]] inline void* start_direct(Thread& thread, ExecutionContext& from,
                                                 Fiber& fiber, Work& body,
                                                 Sequel* sequel) noexcept {
  fiber.host = nullptr;
  fiber.on_entry = sequel;
  fiber.resumes_on = &thread;
  thread.processor->admit(fiber);
  assign(fiber, body, true);
  thread.strand = &fiber;
  return start_context(thread.slots, from, fiber.context, direct_main, &fiber);
}

/// Null, with the body failed and ended, if there is no stack for it.
Fiber* new_fiber_or_discard(Thread& thread, Work& body) noexcept {
  std::exception_ptr error;
  try {
    thread.overflow.arm();
    return &new_fiber(thread, body);
  } catch (...) {
    error = std::current_exception();
  }
  discard(thread, body, std::move(error));
  return nullptr;
}

}  // namespace

void* start_or_hand_over(Thread& thread, Fiber& self, Work* next, Sequel* sequel) noexcept {
  Processor& processor = *thread.processor;
  if (next != nullptr && !next->is_fiber() && processor.starts_directly(*next)) {
    try {
      Fiber& fiber = new_fiber(thread, *next);
      if (const Stack* following = fiber.context.stack->next;
          self.resident && following != nullptr) {
        prefetch_top_of_stack(following->record());
      }
      return start_direct(thread, self.context, fiber, *next, sequel);
    } catch (const std::exception&) {
      // The worker tries again, from a stack on which it can run the closure's destructor.
    }
  }
  processor.handoff = next;
  thread.strand = &thread.own_strand;
  return switch_context(thread.slots, self.context, thread.own_context, sequel);
}

void suspend_then(Thread& thread, Fiber& self, void (*action)(Thread&, Fiber&) noexcept) noexcept {
  Sequel sequel{action, &self};
  if (self.host == nullptr) {
    switch_to(thread, self, self.home->next(thread, Processor::After::suspending), &sequel);
  } else {
    switch_context(thread.slots, self.context, *self.host, &sequel, Ordering::ordered);
  }
}

void run_direct(Thread& thread, Work& work) noexcept {
  const TracedStretch stretch{thread, work};
  if (work.is_fiber()) {
    auto& fiber = static_cast<Fiber&>(work);
    thread.overflow.try_arm();
    fiber.thread = fiber.resumes_on = &thread;
    thread.strand = &fiber;
    run_sequel(thread, switch_context(thread.slots, thread.own_context, fiber.context, nullptr));
  } else if (Fiber* fiber = new_fiber_or_discard(thread, work)) {
    run_sequel(thread, start_direct(thread, thread.own_context, *fiber, work, nullptr));
  }
}

void run_hosted(Thread& thread, Work& work, Processor* home) noexcept {
  const TracedStretch stretch{thread, work};
  announce_acquire(&work);
  Ticket* const tickets = std::exchange(work.ticket, nullptr);
  const bool resuming = work.is_fiber();
  if (Fiber* fiber = resuming ? static_cast<Fiber*>(&work) : new_fiber_or_discard(thread, work)) {
    Strand* const host = std::exchange(thread.strand, fiber);
    fiber->host = &context_of(*host);
    fiber->thread = &thread;
    void* message = nullptr;
    if (resuming) {
      thread.overflow.try_arm();
      message =
          switch_context(thread.slots, *fiber->host, fiber->context, nullptr, Ordering::ordered);
    } else {
      fiber->resumes_on = nullptr;
      fiber->home = nullptr;
      if (home != nullptr) home->admit(*fiber);
      assign(*fiber, work, false);
      message = start_context<weft_start, Ordering::ordered>(thread.slots, *fiber->host,
                                                             fiber->context, hosted_main, fiber);
    }
    thread.strand = host;
    run_sequel(thread, message);
  }
  give_back(tickets);
}

}  // namespace weft::detail
