// A Task's life as a job: its start, its stretches and its end.
#include "coro/task_fiber.hpp"

#include <new>
#include <utility>

#include "base/check.hpp"
#include "time/timers.hpp"

namespace weft::detail {
namespace {

constexpr Nanos between_stack_attempts = millisecond;

bool run_tasks(Fiber& carrier, Work&) noexcept;
void fail_paused_task(Thread&, Work&, std::exception_ptr) noexcept;
void postpone_task(Thread&, Work&) noexcept;

std::string_view paused_task_name(const Work& work) noexcept {
  return job_name(static_cast<const TaskFiber&>(work).job());
}

constexpr WorkKind task_job{run_tasks, fail_job, discard_job, job_name};
constexpr WorkKind paused_task{run_tasks, fail_paused_task, postpone_task, paused_task_name};

[[gnu::always_inline]] inline void borrow_stack(TaskFiber& task, Fiber& carrier) noexcept {
  carrier.body = task.body;  // an overflow names it
  task.kind = nullptr;
  task.context.stack = carrier.context.stack;
  task.host = carrier.host;
  task.resumes_on = carrier.resumes_on;
  task.set_pinned(task.pinned);
  task.thread = carrier.thread;
  task.thread->strand = &task;
}

/// A call that blocked may have taken the stack to another thread.
[[gnu::always_inline]] inline void return_stack(TaskFiber& task, Fiber& carrier) noexcept {
  if (carrier.thread != task.thread) [[unlikely]] {
    carrier.thread = task.thread;
    carrier.resumes_on = task.resumes_on;
    if (carrier.home != nullptr) task.home->adopt(carrier);
  }
  carrier.host = task.host;
  task.thread->strand = &carrier;
}

/// What is known of the thread's floating-point modes, which are dear both to read and to set.
struct PresentModes {
  [[gnu::always_inline]] void change_to(const FloatModes& wanted) const noexcept {
    if (known == nullptr || *known != wanted) wanted.apply();
  }
  const FloatModes* known;
};

/// Afterwards another thread may be running the Task.
[[gnu::always_inline]] inline void pause_task(TaskFiber& task, Fiber& carrier,
                                              PresentModes& present) noexcept {
  Thread& thread = *task.thread;
  task.context.error_number = *thread.slots.error_number;
  task.modes.save();
  return_stack(task, carrier);
  task.kind = &paused_task;
  task.resumes_on = nullptr;
  announce_release(static_cast<Work*>(&task));

  const bool yields = task.pause == Pause::yielding;
  if (task.pinned && task.home != nullptr && task.pause < Pause::waiting_for_children) {
    task.home->settle(task);
  }
  if (task.waiter.sleep == Waiter::Sleep::stays) [[likely]] {
    present.known = &task.modes;  // only this thread can resume it
    if (yields) task.home->keep(task);
  } else if (yields || task.waiter.meet()) {
    schedule(thread, task, Lane::woken);
  }
}

[[gnu::noinline]] void end_task_badly(TaskFiber& task) noexcept {
  JobNode& job = task.job();
  std::exception_ptr error = std::exchange(task.error, nullptr);
  job.end_badly(task, task.error_is_cancellation ? nullptr : std::move(error));
  if (task.failed) task.failed.destroy();
}

[[gnu::always_inline]] inline void end_task(TaskFiber& task, Fiber& carrier) noexcept {
  task.job().complete(task);
  return_stack(task, carrier);
  if (task.home != nullptr) task.home->dismiss(task);
  task.~TaskFiber();
  carrier.thread->blocks.free(&task, sizeof(TaskFiber));
}

[[gnu::always_inline]] inline void resume_task(TaskFiber& task, Fiber& carrier,
                                               PresentModes present) noexcept {
  borrow_stack(task, carrier);
  Thread& thread = *task.thread;
  if (task.home != thread.processor && task.home != nullptr) [[unlikely]]
    thread.processor->adopt(task);
  present.change_to(task.modes);
  *thread.slots.error_number = task.context.error_number;
  if (task.end_pause()) std::exchange(task.paused, nullptr).resume();
}

[[gnu::noinline]] void end_unstarted(Fiber& carrier, JobNode& job,
                                     std::exception_ptr error) noexcept {
  carrier.body = &job;
  carrier.scope = &job;
  carrier.set_pinned(job.pinned);
  job.end_badly(carrier, std::move(error));
  job.complete(carrier);
}

/// Null if the job has ended instead.
[[gnu::always_inline]] inline TaskFiber* start_task(JobNode& job, Fiber& carrier) noexcept {
  void* memory = nullptr;
  std::exception_ptr error;
  try {
    if (!job.has(Node::cancelled)) memory = carrier.thread->blocks.allocate(sizeof(TaskFiber));
  } catch (...) {
    error = std::current_exception();
  }
  if (memory == nullptr) [[unlikely]] {
    end_unstarted(carrier, job, std::move(error));
    return nullptr;
  }
  TaskFiber& task = *new (memory) TaskFiber{carrier, job};
  borrow_stack(task, carrier);
  job.waiter.store(&task.waiter, release);
  try {
    job.type->create_task(job.payload(), task);
  } catch (...) {
    keep_error(task);
  }
  return &task;
}

/// Returns whether the Task has ended.
[[gnu::always_inline]] inline bool finish_stretch(TaskFiber& task, Fiber& carrier,
                                                  PresentModes& present) noexcept {
  present.known = nullptr;
  for (run_frames(task); task.paused; run_frames(task)) {
    if (task.pause != Pause::yielding || !notice_cancellation(task)) [[likely]] {
      pause_task(task, carrier, present);
      return false;
    }
    task.outcome = outcome_cancelled;
    task.successor = std::exchange(task.paused, nullptr);
  }
  if (task.error) [[unlikely]]
    end_task_badly(task);
  end_task(task, carrier);
  return true;
}

/// Takes the worker's next work if that is a Task too, which spares it a round through the carrier.
[[gnu::always_inline]] inline Work* take_next_task(Fiber& carrier, PresentModes present) noexcept {
  if (carrier.host != nullptr || announcing()) return nullptr;
  Processor& processor = *carrier.home;
  Work* const next = processor.plain_next();
  if (next == nullptr || (next->kind != &paused_task && next->kind != &task_job) ||
      next->size_class != carrier.size_class || !processor.starts_directly(*next)) {
    return nullptr;
  }
  if (next->kind == &task_job) {
    present.change_to(processor.modes);
    *carrier.thread->slots.error_number = 0;
  }
  processor.take_plain_next();
  return next;
}

bool run_tasks(Fiber& carrier, Work& first) noexcept {
  bool ended = true;
  PresentModes present{carrier.home != nullptr ? &carrier.home->modes : nullptr};
  for (Work* work = &first; work != nullptr; work = take_next_task(carrier, present)) {
    TaskFiber* task = nullptr;
    if (work->kind == &paused_task) {
      task = static_cast<TaskFiber*>(work);
      resume_task(*task, carrier, present);
    } else {
      task = start_task(static_cast<JobNode&>(*work), carrier);
      if (task == nullptr) return true;
    }
    ended = finish_stretch(*task, carrier, present);
  }
  return ended;
}

void fail_paused_task(Thread& thread, Work& work, std::exception_ptr error) noexcept {
  auto& task = static_cast<TaskFiber&>(work);
  if (std::exchange(task.refused, true)) return;
  fail_job(thread, task.job(), std::move(error));
  task.job().dispatcher = task.dispatcher = &rescue_dispatcher();
}

// Its frames cannot unwind without a stack: a destructor might block this thread, and with it the
// fibers that it waits for. It has failed, and that makes its relatives give up their stacks.
void postpone_task(Thread& thread, Work& work) noexcept {
  auto& task = static_cast<TaskFiber&>(work);
  task.waiter.sleep = Waiter::Sleep::travels;
  static_cast<void>(task.waiter.meet());  // the Task's half, so that the timer's queues it
  const auto wake_task = [](Thread&, void* waiter, WakeList& woken) noexcept {
    woken.add(*static_cast<Waiter*>(waiter));
  };
  task.retry = {wake_task, &task.waiter, nullptr, Timer::not_queued};
  try {
    start_timer(thread, task.retry, now_on(thread) + between_stack_attempts, FiredBy::any_thread);
  } catch (const std::exception&) {
    fatal(
        "there is neither a stack nor a timer for a Task; raise the limits on memory and threads");
  }
}

}  // namespace

JobNode* start_task_job(void* payload, const BodyType& type, Node* scope, const Context* overlay,
                        Role role) {
  return &start_job_on(this_thread_on_entry(), payload, type, scope, overlay, role, &task_job);
}

}  // namespace weft::detail
