// A Task that runs as a job is a fiber that lets go of its stack at each co_await.
//
// For each stretch it borrows the stack of the carrier on which the worker has started it, and is
// the thread's strand. So its scope, locals, locks and waiter are its own throughout, and a call
// that blocks suspends it like any fiber, stack and all. Between stretches it is work that needs a
// stack, as a body is before it starts.
#pragma once

#include <coroutine>
#include <cstdint>
#include <memory>
#include <weft/coro/driver.hpp>

#include "job/job.hpp"
#include "time/timer_heap.hpp"

namespace weft::detail {

inline void run_frames(Driver& driver) noexcept {
  while (const std::coroutine_handle<> frame = std::exchange(driver.successor, nullptr))
    frame.resume();
}

struct TaskFiber final : Fiber, Driver {
  enum class Pause : std::uint8_t {
    yielding,
    waiting,
    waiting_for_children,  // which does not make it a resident of its worker
    calling,               // the child that it awaits runs first, and may spare it the wait
  };

  TaskFiber(Fiber& carrier, JobNode& own_job) noexcept;

  JobNode& job() const noexcept { return static_cast<JobNode&>(*body); }

  /// Begins the wait for `sources`. Returns true if the Task has to sleep.
  bool try_to_sleep();
  /// After a wake-up. Returns false if the Task has to sleep again.
  bool end_pause() noexcept;

  std::coroutine_handle<> paused;  // null while it runs, and once it has ended
  FloatModes modes;
  Pause pause = Pause::yielding;
  Cancellable cancellable = Cancellable::yes;
  bool refused = false;
  ManySources sources{{}, nullptr};
  WaitNode first_node;
  std::unique_ptr<WaitNode[]> many_nodes;  // kept for the next select
  std::size_t many_nodes_size = 0;
  Timer retry;  // while there is no stack for it
};

/// Waits for a block's children. It cannot be cancelled.
bool begin_waiting_for_children(Caller, Operation& room, Node&);

}  // namespace weft::detail
