// The process's own pools, unconfined(), and shutting down.
#include <algorithm>
#include <stdexcept>
#include <weft/dispatch/dispatchers.hpp>

#include "base/check.hpp"
#include "base/chore.hpp"
#include "base/immortal.hpp"
#include "base/os_thread.hpp"
#include "dispatch/cpu_count.hpp"
#include "dispatch/pool.hpp"
#include "job/census.hpp"
#include "time/alarm.hpp"

namespace weft {
namespace detail {
namespace {

constexpr std::size_t least_io_threads = 64;

struct CpuPool {
  CpuPool() { Pool::of(pool).confines = false; }  // one worker here is several on another machine
  ThreadPool pool{{.name = "weft-cpu", .core_threads = default_worker_count()}};
};

struct IoPool {
  ThreadPool pool{{.name = "weft-io",
                   .core_threads = 1,
                   .max_threads = std::max(least_io_threads, available_cpus())}};
};

class Unconfined final : public Dispatcher {
  void dispatch(Runnable runnable) override {
    if (on_chore_thread()) return dispatchers::io().dispatch(std::move(runnable));
    Thread& thread = this_thread();
    if (thread.unconfined != nullptr) {
      return thread.unconfined->push(DispatchAccess::unwrap(runnable));
    }
    Queue<Work> pending;
    pending.push(DispatchAccess::unwrap(runnable));
    thread.unconfined = &pending;
    while (Work* work = pending.pop()) run_hosted(thread, *work);
    thread.unconfined = nullptr;
  }
};

// It is not io() itself, so that the fibers stay hosted, as they were when they started.
class Rescuer final : public Dispatcher {
  void dispatch(Runnable work) override { dispatchers::io().dispatch(std::move(work)); }
};

/// For its lifetime, whatever is in global_scope() or is put there is cancelled.
class GlobalCancellation {
 public:
  GlobalCancellation() { cancel(this_thread(), root_); }
  GlobalCancellation(const GlobalCancellation&) = delete;
  GlobalCancellation& operator=(const GlobalCancellation&) = delete;
  ~GlobalCancellation() {
    const Locked locked{this_thread().bias, root_.lock};
    root_.clear(Node::cancelled | Node::reached_child);
  }

  bool wait(Nanos deadline) const {
    return poll_until(
        [](void* root) {
          Operation children{nullptr, root, nullptr, children_end};
          return Childless::attempt(this_thread(), children);
        },
        &root_, deadline);
  }

 private:
  Node& root_ = global_node();
};

bool holds_up_shutdown(const JobNode& job, const void*) {
  const Dispatcher* const own = job.context->dispatcher();
  return job.parent == &global_node() || own == &dispatchers::cpu() || own == &dispatchers::io();
}

}  // namespace

Dispatcher& default_dispatcher() { return dispatchers::cpu(); }
Dispatcher& rescue_dispatcher() noexcept { return immortal<Rescuer>(); }

}  // namespace detail

ThreadPool& dispatchers::cpu() { return detail::immortal<detail::CpuPool>().pool; }
ThreadPool& dispatchers::io() { return detail::immortal<detail::IoPool>().pool; }
Dispatcher& dispatchers::unconfined() { return detail::immortal<detail::Unconfined>(); }

bool shutdown(AnyDuration limit) {
  using detail::Pool;
  if (!detail::this_thread().strand->is_thread()) {
    throw std::logic_error{
        "weft: shutdown() would wait for its caller; call it from a plain thread"};
  }
  detail::check_not_forked();
  const detail::Nanos deadline = detail::after(detail::monotonic_now(), limit.get().count());
  const detail::GlobalCancellation cancellation;
  if (cancellation.wait(deadline) && Pool::of(dispatchers::cpu()).drain(deadline) &&
      Pool::of(dispatchers::io()).drain(deadline)) {
    detail::this_thread().parker.stop_polling();
    detail::stop_chores();
    return true;
  }
  detail::warn("shutdown() ran out of time. Still unfinished:" +
               detail::describe_jobs(detail::holds_up_shutdown, nullptr));
  return false;
}

}  // namespace weft
