// What Job and Deferred do with a job: waiting for it, and taking what it gave.
#include <fmt/format.h>

#include <algorithm>
#include <vector>
#include <weft/job/combinators.hpp>

#include "base/check.hpp"
#include "job/job.hpp"

namespace weft {
namespace detail {
namespace {

[[gnu::noinline]] bool wait_for_job(Thread& thread, JobNode& job, Cancellable cancellable) {
  Operation operation{nullptr, &job, nullptr, job_completes};
  return wait_for<Completion>(thread, operation, cancellable);
}

[[gnu::always_inline]] inline bool run_or_wait_for(Strand& strand, JobNode& job) {
  if (!strand.scope->has(Node::needs_attention)) [[likely]] {
    if (!job.has(Node::finished)) try_running_first(*strand.thread, job);
    if (job.observe_completion() && !strand.scope->has(Node::cancelled)) [[likely]]
      return true;
  }
  return wait_for_job(*strand.thread, job, Cancellable::yes);
}

[[noreturn]] void throw_already_awaited() {
  throw std::logic_error{
      "weft: this Deferred was already awaited or moved from; await each one once, and use "
      "job().join() to wait again"};
}

[[gnu::noinline]] void* take_bad_result(Strand& strand, JobNode& job) {
  if (job.failed) {
    job.failure_seen = true;
    std::rethrow_exception(job.failure.error);
  }
  if (notice_cancellation(strand)) return nullptr;
  throw JobCancelledError{"weft: the awaited job was cancelled, so it has no result"};
}

[[gnu::always_inline]] inline void* claim_result(Strand& strand, JobNode& job) {
  if (job.awaited.load(relaxed)) [[unlikely]]
    throw_already_awaited();
  job.awaited.store(true, relaxed);
  if (!job.has(Node::cancelled)) [[likely]]
    return job.payload();
  take_bad_result(strand, job);
  job.awaited.store(false, relaxed);
  return nullptr;
}

[[gnu::noinline]] void dismiss_unfinished(Strand& strand, JobNode& job) noexcept {
  if (is_inside(*strand.thread, job)) {
    fatal("a Deferred was destroyed by its own job, which it would wait for; keep it outside");
  }
  cancel(*strand.thread, job);
  wait_for_job(*strand.thread, job, Cancellable::no);
}

[[gnu::noinline]] void dismiss_failure(JobNode& job) noexcept {
  auto report = [&] { report_failure(job.failure.elements.get(), job.failure.error); };
  if (!job.failure_seen) run_shielded(Callback<>{&report});
  job.failure.~Failure();
}

/// The payload of an in-place job.
struct alignas(16) Call {
  Callback<> code;
  int error_number;

  static bool invoke(void* payload) {
    auto& call = *static_cast<Call*>(payload);
    struct ErrnoCarrier {
      Strand& strand;
      int& carried;
      ~ErrnoCarrier() { carried = *strand.thread->slots.error_number; }
    } const carrier{*this_thread().strand, call.error_number};
    *carrier.strand.thread->slots.error_number = call.error_number;
    try {
      call.code();
      return true;
    } catch (const Cancelled&) {
      return false;
    }
  }
};

constexpr BodyType call_type{Call::invoke, nullptr, nullptr, sizeof(Call), alignof(Call)};

/// Waits until one of `pending` ends badly, and returns it, or until the middle one completes.
/// Whatever the order of completion, that about halves them, so all rounds together take linear
/// time.
JobNode* wait_for_half(Strand& strand, const std::vector<JobNode*>& pending) {
  std::vector<Operation> operations;
  operations.reserve(pending.size());
  for (JobNode* job : pending) {
    operations.push_back({&source_of<Completion>, job, nullptr, job_ends_badly});
  }
  operations[operations.size() / 2].value = job_completes;
  const auto nodes = std::make_unique_for_overwrite<WaitNode[]>(operations.size());
  ManySources sources{operations, nodes.get()};
  const Outcome first = wait(strand, sources, Cancellable::yes);
  throw_if_not(first != outcome_cancelled);
  JobNode* const job = pending[static_cast<std::size_t>(first)];
  return job->has(Node::cancelled) ? job : nullptr;
}

}  // namespace

void Completion::expect_outside(const Thread& thread, const JobNode& job) {
  if (is_inside(thread, job)) {
    throw std::logic_error{"weft: a job cannot wait for itself or an ancestor; wait from outside"};
  }
}

JobNode* retain_job(JobNode* job) noexcept {
  if (job == nullptr) return nullptr;
  const Locked locked{this_thread_on_entry().bias, job->lock};
  ++job->references;
  return job;
}

void cancel_job(JobNode* job) noexcept {
  if (job != nullptr) cancel(SwitchPoints{this_thread()}.thread, *job);
}

bool join_job(JobNode* job) {
  Thread& thread = this_thread_on_entry();
  if (job == nullptr) return !notice_cancellation(*thread.strand);
  return run_or_wait_for(*thread.strand, *job);
}

void* take_result(Strand& strand, JobNode& job) { return claim_result(strand, job); }

void* await_job(JobNode* job) {
  Strand& strand = *this_thread_on_entry().strand;
  if (job == nullptr) [[unlikely]]
    throw_already_awaited();
  return run_or_wait_for(strand, *job) ? claim_result(strand, *job) : nullptr;
}

void dismiss_job(JobNode* job) noexcept {
  Strand& strand = *this_thread_on_entry().strand;
  if (!job->observe_completion()) [[unlikely]]
    dismiss_unfinished(strand, *job);
  if (job->failed) [[unlikely]]
    dismiss_failure(*job);
  if (job->type->destroy_result != nullptr) job->type->destroy_result(job->payload());
  release_reference(*strand.thread, *job);
}

JobNode& start_call(Thread& thread, Node* parent, const Context& overlay, Callback<> code) {
  const int error_number = *thread.slots.error_number;
  Call* const call = new (allocate_payload(call_type)) Call{code, error_number};
  return start_job_on(thread, call, call_type, parent, &overlay, Role::in_place);
}

void finish_call(Strand& strand, JobNode& job) {
  const Deferred<void> owner = JobAccess::adopt_deferred<void>(&job);
  if (job.has(Node::seen) && !job.has(Node::shielded)) notice_cancellation(strand);
  *strand.thread->slots.error_number = static_cast<Call*>(job.payload())->error_number;
  // A block that returned gives its value even if it was cancelled meanwhile, as it would in place.
  if (job.failed || job.unwound || job.has(Node::reached_child)) {
    throw_if_not(take_bad_result(strand, job) != nullptr);
  }
}

void call_on_new_fiber(Strand& strand, const Context& overlay, Callback<> code) {
  throw_if_not(!notice_cancellation(strand));
  JobNode& job = start_call(*strand.thread, nullptr, overlay, code);
  wait_for_job(*strand.thread, job, Cancellable::no);
  finish_call(strand, job);
}

void wait_for_success(std::span<JobNode*> jobs) {
  Strand& strand = *this_thread().strand;
  try {
    if (std::ranges::count(jobs, nullptr) != 0) throw_already_awaited();
    throw_if_not(!notice_cancellation(strand));
    for (std::vector<JobNode*> pending{jobs.begin(), jobs.end()}; !pending.empty();) {
      if (JobNode* bad = wait_for_half(strand, pending)) {
        throw_if_not(take_result(strand, *bad) != nullptr);
      }
      std::erase_if(pending, [](const JobNode* job) {
        return job->has(Node::finished) && !job->has(Node::cancelled);
      });
    }
  } catch (...) {
    for (JobNode* job : jobs) cancel_job(job);  // all at once, before any is waited for
    throw;
  }
}

void report_in_context(const std::exception_ptr& failure) noexcept {
  auto report = [&] { report_failure(innermost_node(*this_thread().strand)->elements(), failure); };
  run_shielded(Callback<>{&report});
}

void expect_positive(std::size_t value, const char* what) {
  if (value == 0) throw std::invalid_argument{fmt::format("weft: {} must be at least 1", what)};
}

}  // namespace detail

using detail::Node;

bool Job::is_active() const noexcept {
  return node_ != nullptr && !is_completed() && !is_cancelled();
}

bool Job::is_completed() const noexcept { return node_ == nullptr || node_->observe_completion(); }

bool Job::is_cancelled() const noexcept {
  return node_ != nullptr && node_->observe_cancellation();
}

std::vector<Job> Job::children() const {
  std::vector<Job> found;
  if (node_ == nullptr) return found;
  walk(detail::this_thread(), *node_, [&](Node& node) {
    if (&node == node_ || node.kind != Node::Kind::job) return true;
    if (node.has(Node::finished)) return false;
    auto& child = static_cast<detail::JobNode&>(node);
    found.emplace_back().node_ = &child;
    ++child.references;
    return false;
  });
  return found;
}

Job current_job() {
  Node* node = innermost_node(*detail::this_thread().strand);
  while (node != nullptr && node->kind != Node::Kind::job) node = node->parent;
  return detail::JobAccess::adopt(detail::retain_job(static_cast<detail::JobNode*>(node)));
}

}  // namespace weft
