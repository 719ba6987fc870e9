// Handles to fibers, and starting one from anywhere.
#pragma once

#include <stdexcept>
#include <type_traits>
#include <utility>
#include <vector>
#include <weft/job/body.hpp>

namespace weft {

/// Thrown by `await` when the job was cancelled and the caller was not.
class WEFT_API JobCancelledError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace detail {
struct JobAccess;
WEFT_HOT_API JobNode* retain_job(JobNode*) noexcept;
WEFT_HOT_API void release_job(JobNode*) noexcept;
WEFT_API void cancel_job(JobNode*) noexcept;
WEFT_HOT_API bool join_job(JobNode*);
/// Returns the payload, or null if the caller is cancelled.
WEFT_HOT_API void* await_job(JobNode*);
/// Cancels and waits unless it is complete, reports a failure that nobody saw, and releases it.
WEFT_HOT_API void dismiss_job(JobNode*) noexcept;
}  // namespace detail

/// A handle to a fiber and all its descendants. Any thread may use it. Copying or dropping it has
/// no effect on the fiber. An empty one acts like a job that completed normally.
class WEFT_API Job {
 public:
  /// An empty one.
  Job() noexcept = default;
  Job(const Job& other) noexcept : node_{detail::retain_job(other.node_)} {}
  Job(Job&& other) noexcept : node_{std::exchange(other.node_, nullptr)} {}
  Job& operator=(Job other) noexcept {
    std::swap(node_, other.node_);
    return *this;
  }
  ~Job() {
    if (node_ != nullptr) detail::release_job(node_);
  }

  /// Waits until the job is complete, however it ended. Throws Cancelled if the caller is
  /// cancelled, and std::logic_error if the caller is part of the job.
  void join() const { detail::throw_if_not(detail::join_job(node_)); }

  /// Cancels the job and its descendants. It never waits, and does nothing to a complete job.
  void cancel() const noexcept { detail::cancel_job(node_); }

  /// Neither complete nor cancelled.
  bool is_active() const noexcept;
  /// Its body has ended, its closure is destroyed and its descendants are complete.
  bool is_completed() const noexcept;
  /// It was cancelled, or failed, before it was complete.
  bool is_cancelled() const noexcept;

  /// Its unfinished child jobs, including those of the scopes that it is in, oldest first.
  std::vector<Job> children() const;

  /// Whether both are handles to the same job.
  bool operator==(const Job&) const noexcept = default;
  /// False for an empty handle.
  explicit operator bool() const noexcept { return node_ != nullptr; }

 private:
  friend struct detail::JobAccess;
  explicit Job(detail::JobNode* adopted) noexcept : node_{adopted} {}

  detail::JobNode* node_ = nullptr;
};

/// The job that the calling code is part of. Empty on a plain thread.
WEFT_API Job current_job();

/// The owner of a job that gives a result. Move-only. Unless the job is complete, the destructor
/// cancels it and waits, so the job may borrow any local that was declared earlier.
template <class T>
class [[nodiscard]] Deferred {
 public:
  /// Leaves `other` with no job.
  Deferred(Deferred&& other) noexcept : node_{std::exchange(other.node_, nullptr)} {}
  /// Also ends the old job, as the destructor does.
  Deferred& operator=(Deferred&& other) noexcept {
    Deferred taken{std::move(other)};
    std::swap(node_, taken.node_);
    return *this;
  }
  ~Deferred() {
    if (node_ != nullptr) detail::dismiss_job(node_);
  }

  /// Waits until the job is complete, and returns its value or rethrows its failure. Throws
  /// JobCancelledError if it was cancelled, and std::logic_error the second time. If the caller is
  /// cancelled it throws Cancelled, which does not count as a time.
  T await() {
    void* const payload = detail::await_job(node_);
    detail::throw_if_not(payload != nullptr);
    if constexpr (!std::is_void_v<T>) return static_cast<detail::Slot<T>*>(payload)->take();
  }

  /// The same as job().cancel().
  void cancel() noexcept { detail::cancel_job(node_); }

  /// A handle to the job.
  Job job() const noexcept;

 private:
  friend struct detail::JobAccess;
  explicit Deferred(detail::JobNode* adopted) noexcept : node_{adopted} {}

  detail::JobNode* node_;
};

namespace detail {

struct JobAccess {
  static Job adopt(JobNode* node) noexcept { return Job{node}; }

  template <class T>
  static Deferred<T> adopt_deferred(JobNode* node) noexcept {
    return Deferred<T>{node};
  }

  template <class Handle>
  static JobNode* node_of(const Handle& handle) noexcept {
    return handle.node_;
  }
};

template <class F>
Deferred<ResultOf<F>> defer(F& body, Node* scope, const Context* overlay, Role role) {
  using R = ResultOf<F>;
  return JobAccess::adopt_deferred<R>(Body<F, R>::start(std::move(body), scope, overlay, role));
}

}  // namespace detail

template <class T>
Job Deferred<T>::job() const noexcept {
  return detail::JobAccess::adopt(detail::retain_job(node_));
}

/// Queues `body` as a child of the caller's innermost job, scope, timeout or shield, or of
/// global_scope() on a plain thread. Its failure arrives at `await` only.
template <class F>
Deferred<ResultOf<F>> spawn(F body) {
  return detail::defer(body, nullptr, nullptr, detail::Role::spawned);
}

/// The same, with `context` laid over the caller's.
template <class F>
Deferred<ResultOf<F>> spawn(const Context& context, F body) {
  return detail::defer(body, nullptr, &context, detail::Role::spawned);
}

}  // namespace weft
