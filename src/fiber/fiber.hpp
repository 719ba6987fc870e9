// A stack that runs bodies, and the switches between such stacks.
//
// A fiber is either direct or hosted. A direct one belongs to a pool: when it suspends it picks the
// worker's next fiber and switches straight to it. A hosted one runs inside a call of a Runnable,
// and switches back to that call.
#pragma once

#include <cstdint>

#include "context/switch.hpp"
#include "fiber/processor.hpp"
#include "fiber/strand.hpp"
#include "fiber/thread.hpp"
#include "fiber/work.hpp"

namespace weft::detail {

/// What a suspending fiber needs done once its registers are saved. Whoever runs next does it.
struct Sequel {
  void (*run)(Thread&, Fiber& suspended) noexcept;
  Fiber* suspended;
};

/// Lives at the top of its own stack.
struct Fiber : Work, Strand {
  explicit Fiber(Stack& stack) noexcept : Work{}, context{&stack} {
    size_class = stack.size_class;
    waiter.work = this;
  }

  ExecutionContext context;
  ExecutionContext* host;  // null if direct
  Work* body;
  const Sequel* on_entry;

  /// Pins a migrating fiber to the worker that it is on, or lets it go again.
  void set_pinned(bool stays) noexcept { set_pinned(stays, host == nullptr); }
  void set_pinned(bool stays, bool direct) noexcept {
    pinned = stays;
    waiter.sleep = stays && direct ? Waiter::Sleep::stays : Waiter::Sleep::travels;
  }
};

/// The context that `strand` is running on.
inline ExecutionContext& context_of(Strand& strand) noexcept {
  return strand.is_thread() ? static_cast<ThreadStrand&>(strand).context
                            : static_cast<Fiber&>(strand).context;
}

/// Whether `address` is in the stack of `strand`. Always false for a thread or a coroutine.
inline bool is_on_stack_of(const Strand& strand, const void* address) noexcept {
  if (strand.is_thread()) return false;
  const auto& fiber = static_cast<const Fiber&>(strand);
  const Stack& stack = *fiber.context.stack;
  return stack.record() == &fiber && stack.holds(reinterpret_cast<std::uintptr_t>(address));
}

inline void run_sequel(Thread& thread, const void* message) noexcept {
  if (const auto* sequel = static_cast<const Sequel*>(message)) {
    sequel->run(thread, *sequel->suspended);
  }
}

inline bool resumes_directly(const Thread& thread, const Work& work) noexcept {
  return work.resumes_on == &thread;
}

/// The slower ways on from a direct fiber: starting `next`, or leaving it to the worker.
void* start_or_hand_over(Thread&, Fiber& self, Work* next, Sequel*) noexcept;

/// Leaves a direct fiber for `next`, as given by Processor::next(). Returns when it is resumed.
[[gnu::always_inline]] inline void switch_to(Thread& thread, Fiber& self, Work* next,
                                             Sequel* sequel) noexcept {
  void* message = nullptr;
  if (next != nullptr && resumes_directly(thread, *next)) [[likely]] {
    auto& fiber = static_cast<Fiber&>(*next);
    thread.strand = &fiber;
    message = switch_context(thread.slots, self.context, fiber.context, sequel);
  } else {
    message = start_or_hand_over(thread, self, next, sequel);
  }
  run_sequel(*self.thread, message);
}

/// Suspends a direct, pinned fiber. It may have been queued already.
[[gnu::always_inline]] inline void suspend_staying(Thread& thread, Fiber& self) noexcept {
  Work* const next = thread.processor->next(thread, Processor::After::suspending);
  if (next != &self) switch_to(thread, self, next, nullptr);
}

/// Starts `body` ahead of its turn if it is the newest that this worker has spawned, and returns
/// once it has ended or suspended. That spares a parent the wait for a child that does not suspend.
/// A migrating parent does not do it, since it has to stay free to go on elsewhere.
[[gnu::always_inline]] inline void try_running_first(Thread& thread, Work& body) noexcept {
  if (thread.strand->waiter.sleep != Waiter::Sleep::stays) return;
  auto& self = static_cast<Fiber&>(*thread.strand);
  if (!thread.processor->try_call(thread, self, body)) return;
  run_sequel(thread, start_or_hand_over(thread, self, &body, nullptr));
}

/// Suspends any other fiber, and then calls `action` from another stack of the same thread.
void suspend_then(Thread&, Fiber& self, void (*action)(Thread&, Fiber&) noexcept) noexcept;

/// From a worker's own stack: runs direct work, and whatever follows it, until the worker is
/// needed.
void run_direct(Thread&, Work&) noexcept;

/// Runs one stretch of `work` inside this call. If `home` is given, a new fiber belongs to it.
void run_hosted(Thread&, Work&, Processor* home = nullptr) noexcept;

}  // namespace weft::detail
