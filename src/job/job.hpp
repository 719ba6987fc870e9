// A node with a body of its own.
#pragma once

#include <exception>
#include <memory>
#include <new>
#include <stdexcept>
#include <weft/job/job.hpp>

#include "job/node.hpp"

namespace weft::detail {

/// Lives right after its payload. Unless a member says otherwise, only the strand that runs the
/// body touches it until the job is complete, and only its Deferred afterwards.
struct JobNode : Node, Work {
  struct Failure {
    std::exception_ptr error;
    std::shared_ptr<const Elements> elements;  // the context may be gone before it is reported
  };

  JobNode(Thread& creator, const BodyType& body_type, Role job_role) noexcept
      : Node{creator, Kind::job}, role{job_role}, type{&body_type} {}
  ~JobNode() {}  // NOLINT(modernize-use-equals-default): the union forbids it

  void* payload() noexcept { return reinterpret_cast<std::byte*>(this) - type->size; }

  /// has(finished), for an answer that users' code may act on.
  bool observe_completion() const noexcept {
    return announce_acquire_if(has(finished), &references);
  }

  /// Records a failure of the body, tells its scope and cancels its descendants.
  void fail(Thread&, std::exception_ptr error) noexcept;

  /// For a body that did not return. A null `error` means that it was cancelled.
  void end_badly(Strand&, std::exception_ptr error) noexcept;

  /// Everything that follows the body's end. The strand's scope is this job. It may wait.
  void complete(Strand&) noexcept;

  std::uint32_t references = 2;  // guarded by the lock: the handles, and the runtime's own
  Role role;
  bool owns_context = false;
  bool counted = false;  // among the jobs of its dispatcher
  bool unwound = false;  // the body did not return
  bool failed = false;
  bool failure_seen = false;  // something has rethrown or reported it, or will
  // Written by `await`. It orders nothing, and is atomic only so that misuse gets its error.
  Atomic<bool> awaited{false};
  const BodyType* type;
  union {
    Failure failure;  // if `failed`
  };
};

/// Operation::value is job_completes or job_ends_badly.
struct Completion : NodeSource<JobNode> {
  static constexpr const char* name = "job";

  static bool is_ready(const JobNode& job, const Operation& operation) noexcept {
    return job.observe_completion() &&
           (operation.value == job_completes || job.has(Node::cancelled));
  }

  static bool attempt(Thread&, Operation& operation) noexcept {
    return is_ready(*static_cast<JobNode*>(operation.object), operation);
  }

  static bool enlist(Thread& thread, WaitNode& waiting) {
    auto& job = *static_cast<JobNode*>(waiting.operation->object);
    const Locked locked{thread.bias, job.lock};
    if (is_ready(job, *waiting.operation)) return false;
    const CancelScope* const here = thread.strand->scope;
    if (here != job.parent && (here == &job || !job.children.empty())) [[unlikely]] {
      expect_outside(thread, job);
    }
    job.waiters.push(waiting);
    return true;
  }

  static void expect_outside(const Thread&, const JobNode&);
};

/// Where the jobs of `pool` run under sim::explore. sim/ defines it.
Dispatcher& explored_stand_in_for(Thread&, Dispatcher& pool) noexcept;

/// The kind of a job whose body is an ordinary function.
const WorkKind& fiber_job_kind() noexcept;

// The parts of a WorkKind that all jobs share.
void fail_job(Thread&, Work&, std::exception_ptr error) noexcept;
void discard_job(Thread&, Work&) noexcept;
std::string_view job_name(const Work&) noexcept;

/// Like start_job(), for the library's own bodies.
JobNode& start_job_on(Thread&, void* payload, const BodyType&, Node* scope, const Context* overlay,
                      Role, const WorkKind* kind = nullptr);

inline bool is_over_aligned(const BodyType& type) noexcept {
  return type.alignment > __STDCPP_DEFAULT_NEW_ALIGNMENT__;
}

[[gnu::always_inline]] inline void free_block(Thread& thread, void* payload,
                                              const BodyType& type) noexcept {
  if (is_over_aligned(type)) [[unlikely]] {
    const Unobserved unobserved;
    return ::operator delete (payload, std::align_val_t{type.alignment});
  }
  thread.blocks.free(payload, type.size + sizeof(JobNode));
}

[[gnu::always_inline]] inline void release_reference(Thread& thread, JobNode& job) noexcept {
  {
    const Locked locked{thread.bias, job.lock};
    if (--job.references != 0) return;
  }
  free_block(thread, job.payload(), *job.type);
}

/// Of a complete job: returns its payload, or null if the caller is cancelled too. Throws as
/// `await`.
void* take_result(Strand&, JobNode&);

/// Starts `code` as an in-place job. The caller has to dismiss it.
JobNode& start_call(Thread&, Node* parent, const Context& overlay, Callback<> code);

/// Dismisses a complete in-place job, and gives the caller its errno and its exception.
void finish_call(Strand&, JobNode&);

/// Runs `code` on a new fiber and waits for it, as if it were a call.
void call_on_new_fiber(Strand&, const Context& overlay, Callback<> code);

}  // namespace weft::detail
