// Every job has a pool or inherits from one, so the first pool is also where the tools start.
#include "inspect/pools.hpp"

#include "base/immortal.hpp"
#include "base/os_thread.hpp"
#include "fiber/observation.hpp"
#include "inspect/tools.hpp"

namespace weft::detail {
namespace {

struct Tools {
  Tools() {
    configure_stall_report();
    configure_stack_report();
    configure_trace();
    publish_debugger_map();
  }
};

}  // namespace

constinit Atomic<bool> tracing{false};
constinit Atomic<bool> observing_spawns{false};

void observe_spawn(Thread& thread, Work& job) noexcept {
  if (tracing.load(relaxed)) trace_wake(thread, job);
  measure_if_asked(job);
}

KnownPools& known_pools() { return immortal<KnownPools>(); }

void pool_created(Pool& pool) {
  immortal<Tools>();
  if (threads_lost_to_fork()) return;  // one of them may have held the mutex
  KnownPools& pools = known_pools();
  const std::lock_guard lock{pools.mutex};
  pools.list.push_back(
      *new KnownPool{nullptr, nullptr, &pool.face, pool.options.name.c_str(), &pool, {}});
}

void pool_destroyed(Pool& pool) noexcept {
  KnownPools& pools = known_pools();
  const std::lock_guard lock{pools.mutex};
  KnownPool* known = pools.list.front();
  while (known->pool != &pool) known = known->next;
  pools.list.remove(*known);
  delete known;
}

}  // namespace weft::detail
