#include "fiber/schedule.hpp"

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

#include "base/check.hpp"

namespace weft {
namespace detail {

/// A call of dispatch() in progress. A Runnable that dies inside it waits for the call to end, so
/// that its job can fail with what the call threw.
struct Handover {
  const Work* work;
  bool dropped = false;
};

namespace {

std::exception_ptr dropped_error() noexcept {
  try {
    throw std::runtime_error{
        "weft: the dispatcher dropped this fiber's Runnable without running it; keep the "
        "dispatcher running until its fibers are complete"};
  } catch (...) {
    return std::current_exception();
  }
}

// Each ticket admits more work, which may be refused in turn. That must not deepen the stack.
void give_back_flatly(Thread& thread, Ticket* tickets) noexcept {
  while (tickets != nullptr) {
    Ticket& ticket = *std::exchange(tickets, tickets->outer);
    ticket.outer = std::exchange(thread.refused_tickets, &ticket);
  }
  if (std::exchange(thread.refusing, true)) return;
  while (Ticket* ticket = thread.refused_tickets) {
    thread.refused_tickets = ticket->outer;
    ticket->give_back();
  }
  thread.refusing = false;
}

}  // namespace

Work& DispatchAccess::unwrap(Runnable& runnable) {
  if (runnable.work_ == nullptr) {
    throw std::logic_error{"weft: this Runnable was already run or moved from; use each one once"};
  }
  return *std::exchange(runnable.work_, nullptr);
}

void hand_to(Thread& thread, Dispatcher& dispatcher, Work& work) noexcept {
  const ErrnoKeeper keeper;
  Handover handover{&work};
  Handover* const outer = std::exchange(thread.handover, &handover);
  std::exception_ptr error;
  try {
    const BlockingSection section{thread};
    dispatcher.dispatch(DispatchAccess::wrap(work));
  } catch (...) {
    error = std::current_exception();
  }
  thread.handover = outer;
  if (handover.dropped) {
    refuse(thread, work, error ? std::move(error) : dropped_error());
  } else if (error) {
    warn("a dispatcher threw from dispatch() but kept the Runnable; do only one of the two");
  }
}

void refuse(Thread& thread, Work& work, std::exception_ptr error) noexcept {
  Ticket* const tickets = std::exchange(work.ticket, nullptr);
  Work& body = work.is_fiber() ? *static_cast<Fiber&>(work).body : work;
  Dispatcher& rescue = rescue_dispatcher();
  if (work.dispatcher != &rescue) {
    const BlockingSection section{thread};
    body.kind->fail(thread, body, std::move(error));
    body.dispatcher = work.dispatcher = &rescue;
    hand_to(thread, rescue, work);
  } else if (work.is_fiber()) {
    run_hosted(thread, work);  // not even the rescuer has a thread
  } else {
    discard(thread, work, nullptr);
  }
  give_back_flatly(thread, tickets);
}

void discard(Thread& thread, Work& body, std::exception_ptr error) noexcept {
  const BlockingSection section{thread};
  announce_acquire(&body);
  if (error) body.kind->fail(thread, body, std::move(error));
  body.kind->discard(thread, body);
}

void give_back(Ticket* tickets) noexcept {
  while (tickets != nullptr) std::exchange(tickets, tickets->outer)->give_back();
}

}  // namespace detail

void Runnable::operator()() {
  detail::run_hosted(detail::this_thread(), detail::DispatchAccess::unwrap(*this));
}

void Runnable::drop() noexcept {
  detail::Thread& thread = detail::this_thread();
  if (thread.handover != nullptr && thread.handover->work == work_) {
    thread.handover->dropped = true;
  } else {
    detail::refuse(thread, *work_, detail::dropped_error());
  }
}

Dispatcher::~Dispatcher() {
  detail::announce_acquire(this);
  if (const std::size_t jobs = jobs_.load(detail::acquire); jobs != 0) {
    detail::fatal(fmt::format(
        "a Dispatcher was destroyed with {} unfinished fibers; cancel and join them first", jobs));
  }
}

}  // namespace weft
