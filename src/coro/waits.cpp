// The two halves of a co_await that waits.
#include <weft/coro/time.hpp>

#include "coro/task_fiber.hpp"
#include "time/alarm.hpp"

namespace weft::detail {
namespace {

using Pause = TaskFiber::Pause;

bool go_on(Driver& driver, Outcome outcome) noexcept {
  driver.outcome = outcome;
  return false;
}

[[gnu::noinline]] bool block_caller(Driver& driver, std::span<Operation> operations,
                                    Cancellable cancellable) {
  WaitNode one;
  std::unique_ptr<WaitNode[]> many;
  if (operations.size() > 1) many = std::make_unique_for_overwrite<WaitNode[]>(operations.size());
  ManySources sources{operations, many ? many.get() : &one};
  return go_on(driver, wait(*this_thread().strand, sources, cancellable));
}

WaitNode* nodes_for(TaskFiber& task, std::size_t count) {
  if (count <= 1) return &task.first_node;
  if (count > task.many_nodes_size) {
    task.many_nodes = std::make_unique_for_overwrite<WaitNode[]>(count);
    task.many_nodes_size = count;
  }
  return task.many_nodes.get();
}

[[gnu::always_inline]] inline bool begin_pause(Caller caller, std::span<Operation> operations,
                                               Cancellable cancellable, Pause pause) {
  if (!caller.driver.stackless) [[unlikely]]
    return block_caller(caller.driver, operations, cancellable);
  auto& task = static_cast<TaskFiber&>(caller.driver);
  task.sources = ManySources{operations, nodes_for(task, operations.size())};
  task.cancellable = cancellable;
  if (!task.try_to_sleep()) return false;
  task.pause = pause;
  task.paused = caller.handle;
  return true;
}

/// As try_running_first() does for a fiber, but the child takes over the stack.
bool try_calling(Caller caller, Operation& completion, JobNode& job) noexcept {
  auto& task = static_cast<TaskFiber&>(caller.driver);
  if (task.waiter.sleep != Waiter::Sleep::stays ||
      task.scope->has(Node::cancelled | Node::unarmed) || job.has(Node::finished) ||
      !task.home->try_call(*task.thread, task, job)) {
    return false;
  }
  task.home->run_next(job);
  task.sources = ManySources{{&completion, 1}, &task.first_node};
  task.cancellable = Cancellable::yes;
  task.pause = Pause::calling;
  task.paused = caller.handle;
  return true;
}

bool sleep_until_deadline(Caller caller, Operation& room, Nanos now, Nanos deadline) {
  if (deadline <= now) return begin_yielding(caller);
  room = {&source_of<FutureAlarm>, nullptr, nullptr, deadline};
  return begin_waiting(caller, {&room, 1});
}

}  // namespace

bool TaskFiber::try_to_sleep() {
  outcome = begin_wait(*thread, *this, sources, cancellable);
  return outcome == outcome_pending;
}

bool TaskFiber::end_pause() noexcept {
  if (pause == Pause::yielding) {
    outcome = notice_cancellation(*this) ? outcome_cancelled : 0;
    return true;
  }
  outcome = pause == Pause::calling ? outcome_retry : end_wait(*this, sources);
  if (pause == Pause::calling) pause = Pause::waiting_for_children;
  try {
    return outcome != outcome_retry || !try_to_sleep();
  } catch (...) {
    outcome = outcome_retry;
    keep_error(*this);
    return true;
  }
}

bool begin_waiting(Caller caller, std::span<Operation> operations) {
  return begin_pause(caller, operations, Cancellable::yes, Pause::waiting);
}

bool begin_waiting_uncancellably(Caller caller, Operation& operation) {
  return begin_pause(caller, {&operation, 1}, Cancellable::no, Pause::waiting);
}

bool begin_waiting_for_children(Caller caller, Operation& room, Node& node) {
  room = {&source_of<Childless>, &node, nullptr, children_end};
  return begin_pause(caller, {&room, 1}, Cancellable::no, Pause::waiting_for_children);
}

bool begin_joining(Caller caller, Operation& room, JobNode* job) {
  if (job == nullptr) return go_on(caller.driver, is_cancelled() ? outcome_cancelled : 0);
  room = {&source_of<Completion>, job, nullptr, job_completes};
  if (caller.driver.stackless && try_calling(caller, room, *job)) return true;
  return begin_pause(caller, {&room, 1}, Cancellable::yes, Pause::waiting_for_children);
}

bool begin_yielding(Caller caller) {
  if (!caller.driver.stackless) [[unlikely]]
    return go_on(caller.driver, yield_unless_cancelled() ? 0 : outcome_cancelled);
  auto& task = static_cast<TaskFiber&>(caller.driver);
  if (notice_cancellation(task)) return go_on(task, outcome_cancelled);
  task.pause = Pause::yielding;
  task.paused = caller.handle;
  return true;
}

bool begin_sleeping(Caller caller, Operation& room, Duration duration) {
  const Nanos now = now_on(this_thread_on_entry());
  return sleep_until_deadline(caller, room, now, after(now, duration.count()));
}

bool begin_sleeping(Caller caller, Operation& room, TimePoint time) {
  const Nanos now = now_on(this_thread_on_entry());
  return sleep_until_deadline(caller, room, now, time.time_since_epoch().count());
}

}  // namespace weft::detail
