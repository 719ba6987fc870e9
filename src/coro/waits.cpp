// The two halves of a co_await that waits.
#include <weft/coro/time.hpp>

#include "coro/task_fiber.hpp"
#include "time/alarm.hpp"

namespace weft::detail {
namespace {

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

[[gnu::always_inline]] inline bool begin_pause(Caller caller, Operation& operation,
                                               Cancellable cancellable, Pause pause) {
  if (!caller.driver.stackless) [[unlikely]]
    return block_caller(caller.driver, {&operation, 1}, cancellable);
  auto& task = static_cast<TaskFiber&>(caller.driver);
  const Outcome outcome = operation.source->begin(task, task.source_room, operation, cancellable);
  if (outcome != outcome_pending) return go_on(task, outcome);
  task.operation = &operation;
  task.cancellable = cancellable;
  return caller.suspend(pause);
}

[[gnu::noinline]] Outcome begin_select(TaskFiber& task) {
  return begin_wait(*task.thread, task, task.select_room->sources, Cancellable::yes);
}

/// As try_running_first() does for a fiber, but the child takes over the stack.
bool try_calling(TaskFiber& task, Operation& completion, JobNode& job) noexcept {
  if (task.waiter.sleep != Waiter::Sleep::stays || task.scope->has(Node::needs_attention) ||
      job.has(Node::finished) || !task.home->try_call(*task.thread, task, job)) {
    return false;
  }
  task.home->run_next(job);
  task.operation = &completion;
  task.cancellable = Cancellable::yes;
  return true;
}

bool sleep_until_deadline(Caller caller, Operation& room, Nanos now, Nanos deadline) {
  if (deadline <= now) return caller.suspend(Pause::yielding);
  room = {&source_of<FutureAlarm>, nullptr, nullptr, deadline};
  return begin_waiting(caller, room);
}

}  // namespace

bool TaskFiber::end_pause_slowly() noexcept {
  try {
    if (pause == Pause::selecting) {
      outcome = end_wait(*this, select_room->sources);
      if (outcome == outcome_retry) outcome = begin_select(*this);
    } else {
      const Source& source = *operation->source;
      outcome = pause == Pause::calling ? outcome_retry : source.end(*this, source_room);
      if (pause == Pause::calling) pause = Pause::waiting_for_children;
      if (outcome == outcome_retry)
        outcome = source.begin(*this, source_room, *operation, cancellable);
    }
  } catch (...) {
    outcome = outcome_retry;
    keep_error(*this);
  }
  return outcome != outcome_pending;
}

bool begin_waiting(Caller caller, Operation& operation, bool cancellable) {
  return begin_pause(caller, operation, Cancellable{cancellable}, Pause::waiting);
}

bool begin_selecting(Caller caller, std::span<Operation> operations) {
  if (!caller.driver.stackless) return block_caller(caller.driver, operations, Cancellable::yes);
  auto& task = static_cast<TaskFiber&>(caller.driver);
  if (!task.select_room) task.select_room = std::make_unique<SelectRoom>();
  SelectRoom& room = *task.select_room;
  if (room.nodes.size() < operations.size()) room.nodes.resize(operations.size());
  room.sources = ManySources{operations, room.nodes.data()};
  const Outcome outcome = begin_select(task);
  return outcome == outcome_pending ? caller.suspend(Pause::selecting) : go_on(task, outcome);
}

bool begin_waiting_for_children(Caller caller, Operation& room, Node& node) {
  room = {&source_of<Childless>, &node, nullptr, children_end};
  return begin_pause(caller, room, Cancellable::no, Pause::waiting_for_children);
}

bool begin_joining(Caller caller, Operation& room, JobNode* job) {
  if (job == nullptr) return go_on(caller.driver, is_cancelled() ? outcome_cancelled : 0);
  room = {&source_of<Completion>, job, nullptr, job_completes};
  if (caller.driver.stackless && try_calling(static_cast<TaskFiber&>(caller.driver), room, *job)) {
    return caller.suspend(Pause::calling);
  }
  return begin_pause(caller, room, Cancellable::yes, Pause::waiting_for_children);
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
