// The process's own pools, and unconfined().
#include <algorithm>
#include <weft/dispatch/dispatchers.hpp>

#include "base/chore.hpp"
#include "base/immortal.hpp"
#include "dispatch/cpu_count.hpp"
#include "dispatch/pool.hpp"
#include "job/census.hpp"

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

}  // namespace

Dispatcher& default_dispatcher() { return dispatchers::cpu(); }
Dispatcher& rescue_dispatcher() noexcept { return immortal<Rescuer>(); }

}  // namespace detail

ThreadPool& dispatchers::cpu() { return detail::immortal<detail::CpuPool>().pool; }
ThreadPool& dispatchers::io() { return detail::immortal<detail::IoPool>().pool; }
Dispatcher& dispatchers::unconfined() { return detail::immortal<detail::Unconfined>(); }

}  // namespace weft
