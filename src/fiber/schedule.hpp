// Handing work to its dispatcher, and what happens when that fails.
#pragma once

#include <exception>

#include "fiber/fiber.hpp"

namespace weft::detail {

// dispatch/ defines these two.
Dispatcher& default_dispatcher();
/// Runs fibers that their own dispatcher has refused.
Dispatcher& rescue_dispatcher() noexcept;

/// While this lives, waits block the thread and cannot be cancelled. It lets the runtime call
/// users' code in the middle of an operation that must not suspend.
class BlockingSection {
 public:
  explicit BlockingSection(Thread& thread) noexcept
      : outer_{thread.strand}, strand_{thread, context_of(*outer_)} {
    thread.strand = &strand_;
  }
  BlockingSection(const BlockingSection&) = delete;
  BlockingSection& operator=(const BlockingSection&) = delete;
  ~BlockingSection() { strand_.thread->strand = outer_; }

 private:
  Strand* outer_;
  ThreadStrand strand_;
};

/// Calls `dispatcher.dispatch()`. If that drops or refuses the work, its job fails.
void hand_to(Thread&, Dispatcher& dispatcher, Work&) noexcept;

/// Queues work that is not pinned to a worker yet, or not direct. The caller never suspends.
[[gnu::always_inline]] inline void schedule(Thread& thread, Work& work, Lane lane) noexcept {
  Processor* const processor = thread.processor;
  if (processor != nullptr && processor->pool == work.dispatcher) [[likely]] {
    processor->share(thread, lane, work);
  } else {
    hand_to(thread, *work.dispatcher, work);
  }
}

/// Queues work on the worker that it is pinned to.
[[gnu::always_inline]] inline void send_home(Thread& thread, Work& work) noexcept {
  if (work.home == thread.processor) [[likely]] {
    work.home->keep(work);
  } else {
    work.home->post(work);
  }
}

/// Fails work that its dispatcher will not run, and has it unwind on the rescue dispatcher.
void refuse(Thread&, Work&, std::exception_ptr error) noexcept;

/// Fails a body that cannot be given a stack or a thread, and ends it here.
void discard(Thread&, Work& body, std::exception_ptr error) noexcept;

void give_back(Ticket* tickets) noexcept;

}  // namespace weft::detail
