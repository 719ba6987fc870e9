#include "dispatch/thread_retry.hpp"

#include <mutex>

#include "base/chore.hpp"
#include "base/immortal.hpp"
#include "base/list.hpp"
#include "dispatch/pool.hpp"

namespace weft::detail {
namespace {

struct RetryChore final : Chore {
  Nanos run(Nanos) noexcept override {
    const std::lock_guard lock{mutex};
    for (ThreadRetry* entry = pools.front(); entry != nullptr; entry = entry->next) {
      entry->pool.retry_threads(this_thread());
    }
    return never;
  }

  bool finish() noexcept override { return run(0) == never; }

  std::mutex mutex;  // taken before a pool's own
  List<ThreadRetry> pools;
};

}  // namespace

ThreadRetry::ThreadRetry(Pool& owner) : pool{owner} {
  auto& chore = immortal<RetryChore>();
  const std::lock_guard lock{chore.mutex};
  chore.pools.push_back(*this);
}

ThreadRetry::~ThreadRetry() {
  auto& chore = immortal<RetryChore>();
  const std::lock_guard lock{chore.mutex};
  chore.pools.remove(*this);
}

bool ThreadRetry::schedule(Nanos when) noexcept {
  return immortal<RetryChore>().try_schedule(when);
}

}  // namespace weft::detail
