// A Task that runs as a job is a fiber that lets go of its stack at each co_await.
//
// For each stretch it borrows the stack of the carrier on which the worker has started it, and is
// the thread's strand. So its scope, locals, locks and waiter are its own throughout, and a call
// that blocks suspends it like any fiber, stack and all. Between stretches it is work that needs a
// stack, as a body is before it starts.
#pragma once

#include <coroutine>
#include <memory>
#include <utility>
#include <vector>
#include <weft/coro/driver.hpp>

#include "job/job.hpp"
#include "time/timer_heap.hpp"

namespace weft::detail {

inline void run_frames(Driver& driver) noexcept {
  while (const std::coroutine_handle<> frame = std::exchange(driver.successor, nullptr))
    frame.resume();
}

/// What a select needs. A Task keeps it for the next one.
struct SelectRoom {
  ManySources sources{{}, nullptr};
  std::vector<WaitNode> nodes;
};

struct TaskFiber final : Fiber, Driver {
  TaskFiber(Fiber& carrier, JobNode& own_job) noexcept : Fiber{*carrier.context.stack} {
    body = &own_job;
    dispatcher = own_job.dispatcher;
    pinned = own_job.pinned;
    placed = true;
    scope = &own_job;
    stackless = true;
    if (carrier.home != nullptr) carrier.home->admit(*this);
  }

  JobNode& job() const noexcept { return static_cast<JobNode&>(*body); }

  /// After a wake-up. Returns false if the Task has to sleep again.
  [[gnu::always_inline]] bool end_pause() noexcept {
    if (pause == Pause::yielding) {
      outcome = notice_cancellation(*this) ? outcome_cancelled : 0;
      return true;
    }
    if (pause == Pause::calling) {
      const auto& child = *static_cast<const JobNode*>(operation->object);
      if (!child.observe_completion() || scope->has(Node::cancelled)) return end_pause_slowly();
    } else {
      if (pause == Pause::selecting || waiter.outcome() != 0) return end_pause_slowly();
      announce_acquire(&waiter);  // its one operation has won, so there is nothing to withdraw
    }
    outcome = 0;
    return true;
  }
  bool end_pause_slowly() noexcept;

  FloatModes modes;
  Cancellable cancellable;
  bool refused = false;
  Operation* operation;
  SourceRoom source_room;
  std::unique_ptr<SelectRoom> select_room;
  Timer retry;  // while there is no stack for it
};

/// Waits for a block's children. It cannot be cancelled.
bool begin_waiting_for_children(Caller, Operation& room, Node&);

}  // namespace weft::detail
