// A job's life, from its allocation to its completion.
#include "job/job.hpp"

#include <new>
#include <utility>

#include "job/locals.hpp"
#include "job/scope.hpp"

namespace weft::detail {
namespace {

void free_context(Strand& strand, const Context* context) noexcept {
  context->~Context();
  strand.thread->blocks.free(const_cast<Context*>(context), sizeof(Context));
}

void stop_counting(JobNode& job) noexcept {
  if (!job.counted) return;
  const Locked locked{this_thread().bias, job.lock};  // a dump that holds it may use the dispatcher
  job.counted = false;
  announce_release(job.dispatcher);
  DispatchAccess::jobs_of(*job.dispatcher).fetch_sub(1, release);
}

[[gnu::noinline]] void announce_completion(JobNode& job) noexcept {
  announce_acquire(&job.children);
  announce_release(&job.references);
  announce_release(&job.parent->children);
  announce_release(job.dispatcher);
}

/// The rarer steps of completion. Each may run users' code, which may give the others more to do.
[[gnu::noinline]] void clean_up(Strand& strand, JobNode& job) noexcept {
  while (true) {
    if (strand.locals != nullptr) destroy_locals(strand);
    if (std::exchange(job.had_children, false)) {
      wait_for_children(*strand.thread, job, Cancellable::no);
    }
    if (job.failed && job.role == Role::launched) {
      if (!job.failure_seen) report_failure(job.elements(), job.failure.error);
      job.failed = false;
      job.failure.~Failure();
    } else if (std::exchange(job.owns_context, false)) {
      const Context* const own = job.context;
      {
        const Locked locked{strand.thread->bias, job.lock};
        job.context = job.parent->context;
      }
      free_context(strand, own);
    } else {
      return stop_counting(job);
    }
  }
}

[[gnu::always_inline]] inline void complete_job(Strand& strand, JobNode& job) noexcept {
  job.unwinding = Node::always_shielded;
  if (job.type->destroy_closure != nullptr) job.type->destroy_closure(job.payload());
  if (job.owns_context | job.counted | job.failed | (strand.locals != nullptr)) [[unlikely]] {
    clean_up(strand, job);
  }
  while (true) {
    Thread& thread = *strand.thread;
    WakeList woken{thread};
    job.lock.lock(thread.bias);
    if (!job.children.empty()) [[unlikely]] {
      job.lock.unlock(thread.bias);
      clean_up(strand, job);
      continue;
    }
    if (announcing()) announce_completion(job);
    job.set(Node::finished);
    job.waiter.store(nullptr, relaxed);
    job.waiters.claim_if(woken,
                         [&](const Operation& wait) { return Completion::is_ready(job, wait); });
    const bool has_handles = job.references > 1;
    job.lock.unlock(thread.bias);

    strand.scope = &no_scope;
    unlink(thread, job, woken);
    return has_handles ? release_reference(thread, job)
                       : free_block(thread, job.payload(), *job.type);
  }
}

bool run_job(Fiber& fiber, Work& work) noexcept {
  auto& job = static_cast<JobNode&>(work);
  fiber.scope = &job;
  job.waiter.store(&fiber.waiter, release);
  std::exception_ptr error;
  bool returned = false;
  try {
    returned = !job.has(Node::cancelled) && job.type->invoke(job.payload());
  } catch (...) {
    error = std::current_exception();
  }
  if (!returned) [[unlikely]]
    job.end_badly(fiber, std::move(error));
  complete_job(fiber, job);
  return true;
}

constexpr WorkKind fiber_job{run_job, fail_job, discard_job, job_name};

/// Gets the job's dispatcher ready for it, when that is not the caller's own pool.
[[gnu::noinline]] void dispatch_elsewhere(Thread& thread, JobNode& job) noexcept {
  if (thread.simulator != nullptr) {
    job.spawner = thread.simulator;  // which finds its jobs by this, on any dispatcher
    if (DispatchAccess::is_pool(*job.dispatcher)) {
      job.dispatcher =
          thread.exploring ? &explored_stand_in_for(thread, *job.dispatcher) : thread.simulator;
    }
  }
  if (thread.exploring) {
    const Locked locked{thread.bias, job.lock};
    job.set(Node::explored);
  }
  if (!DispatchAccess::is_pool(*job.dispatcher)) {
    job.counted = true;
    DispatchAccess::jobs_of(*job.dispatcher).fetch_add(1, relaxed);
  }
  hand_to(thread, *job.dispatcher, job);
  switch_point(thread);
}

[[gnu::noinline]] void overlay_context(Thread& thread, JobNode& job, const Context& overlay) {
  Context merged = *job.context + overlay;
  job.context = new (thread.blocks.allocate(sizeof(Context))) Context{std::move(merged)};
  job.owns_context = true;
}

[[gnu::noinline]] void abandon(Strand& strand, JobNode& job) noexcept {
  if (job.type->destroy_closure != nullptr) job.type->destroy_closure(job.payload());
  if (job.type->destroy_result != nullptr) job.type->destroy_result(job.payload());
  if (job.owns_context) free_context(strand, job.context);
  free_block(*strand.thread, job.payload(), *job.type);
}

[[gnu::always_inline]] inline void adopt(Thread& thread, JobNode& job, Node* parent,
                                         const Context* overlay) {
  std::uint32_t flags = job.role == Role::in_place ? Node::in_place : 0U;
  if (parent == nullptr) {
    parent = innermost_node(*thread.strand);
    if (parent == nullptr) [[unlikely]] {
      parent = &global_node();
    } else if (is_shielded(thread, *parent)) [[unlikely]] {
      flags |= Node::shielded;
    } else if (parent->has(Node::unarmed)) [[unlikely]] {
      arm_deadline(thread, *parent);
    }
  } else if (parent->has(Node::finished)) [[unlikely]] {
    throw_scope_finished();  // before its context is read, which may be gone
  }
  job.context = parent->context;
  if (overlay != nullptr) [[unlikely]]
    overlay_context(thread, job, *overlay);
  job.dispatcher = job.context->dispatcher();
  job.size_class = ContextAccess::size_class(*job.context);
  job.pinned = !job.context->is_migrating();
  if (!link(thread, *parent, job, flags)) [[unlikely]]
    throw_scope_finished();
}

[[gnu::always_inline]] inline JobNode& start(Thread& thread, void* payload, const BodyType& type,
                                             Node* scope, const Context* overlay, Role role,
                                             const WorkKind& kind) {
  JobNode& job = *new (static_cast<std::byte*>(payload) + type.size) JobNode{thread, type, role};
  job.Work::kind = &kind;
  job.home = nullptr;
  job.resumes_on = nullptr;
  job.ticket = nullptr;
  job.spawner = thread.strand->waiter.work;
  job.placed = false;
  job.resident = false;
  try {
    adopt(thread, job, scope, overlay);
  } catch (...) {
    abandon(*thread.strand, job);
    throw;
  }
  if (observing_spawns.load(relaxed)) [[unlikely]]
    observe_spawn(thread, job);
  announce_release(static_cast<Work*>(&job));
  Processor* const processor = thread.processor;
  if (processor != nullptr && processor->plain_spawns_on == job.dispatcher) [[likely]] {
    processor->spawns.add();
    processor->share(thread, Lane::spawned, job);
  } else if (processor != nullptr && processor->pool == job.dispatcher) {
    processor->spawn_after_accept(job);
  } else {
    dispatch_elsewhere(thread, job);
  }
  return job;
}

}  // namespace

const WorkKind& fiber_job_kind() noexcept { return fiber_job; }

void JobNode::fail(Thread& thread, std::exception_ptr error) noexcept {
  if (failed) return report_failure(elements(), error);
  new (&failure) Failure{std::move(error), ContextAccess::elements(*context)};
  failed = true;
  if (parent->kind == Kind::scope && (role == Role::launched || role == Role::async)) {
    failure_seen = static_cast<Block*>(parent)->fail(thread, failure.error);
  }
  cancel(thread, *this);
}

[[gnu::noinline]] void JobNode::end_badly(Strand& strand, std::exception_ptr error) noexcept {
  unwound = true;
  unwinding = always_shielded;
  if (error) return fail(*strand.thread, std::move(error));
  if (!observe_cancellation()) cancel(*strand.thread, *this);
}

void JobNode::complete(Strand& strand) noexcept { complete_job(strand, *this); }

void fail_job(Thread& thread, Work& work, std::exception_ptr error) noexcept {
  auto& job = static_cast<JobNode&>(work);
  stop_counting(job);  // it will not go back there
  job.fail(thread, std::move(error));
}

void discard_job(Thread& thread, Work& work) noexcept {
  auto& job = static_cast<JobNode&>(work);
  thread.strand->scope = &job;
  job.complete(*thread.strand);
}

std::string_view job_name(const Work& work) noexcept {
  return static_cast<const JobNode&>(work).context->name();
}

void* allocate_payload(const BodyType& type) {
  const std::size_t size = type.size + sizeof(JobNode);
  if (is_over_aligned(type)) [[unlikely]] {
    return ::operator new (size, std::align_val_t{type.alignment});
  }
  return this_thread_on_entry().blocks.allocate(size);
}

void free_payload(void* payload, const BodyType& type) noexcept {
  free_block(this_thread(), payload, type);
}

JobNode* start_job(void* payload, const BodyType& type, Node* scope, const Context* overlay,
                   Role role) {
  return &start(this_thread_on_entry(), payload, type, scope, overlay, role, fiber_job);
}

JobNode& start_job_on(Thread& thread, void* payload, const BodyType& type, Node* scope,
                      const Context* overlay, Role role, const WorkKind* kind) {
  return start(thread, payload, type, scope, overlay, role, kind != nullptr ? *kind : fiber_job);
}

void release_job(JobNode* job) noexcept { release_reference(this_thread_on_entry(), *job); }

}  // namespace weft::detail
