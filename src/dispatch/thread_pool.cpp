#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>
#include <utility>
#include <weft/dispatch/thread_pool.hpp>

#include "base/os_thread.hpp"
#include "dispatch/cpu_count.hpp"
#include "dispatch/pool.hpp"
#include "job/census.hpp"

namespace weft {
namespace {

constexpr std::size_t most_pool_threads = 4096;

ThreadPool::Options completed(ThreadPool::Options options) {
  const auto reject = [](const std::string& reason) {
    throw std::invalid_argument{"weft: in ThreadPool::Options, " + reason};
  };
  if (options.core_threads == 0) {
    const std::size_t cap = options.max_threads != 0 ? options.max_threads : most_pool_threads;
    options.core_threads = std::min(detail::available_cpus(), cap);
  }
  if (options.max_threads == 0) options.max_threads = options.core_threads;
  if (options.core_threads > options.max_threads) {
    reject(fmt::format("core_threads ({}) is above max_threads ({}); lower one or raise the other",
                       options.core_threads, options.max_threads));
  }
  if (options.max_threads > most_pool_threads) {
    reject(fmt::format("core_threads and max_threads may be at most {}, not {}", most_pool_threads,
                       options.max_threads));
  }
  if (options.keep_alive < Duration::zero()) reject("keep_alive is negative; give 0 or more");
  return options;
}

}  // namespace

using detail::DispatchAccess;

ThreadPool::ThreadPool(Options options)
    : pool_{std::make_unique<detail::Pool>(*this, completed(std::move(options)))} {
  DispatchAccess::pool_of(*this) = this;
}

ThreadPool::~ThreadPool() {
  if (detail::threads_lost_to_fork()) {
    [[maybe_unused]] const auto* const abandoned = pool_.release();
    return;
  }
  detail::expect_outside_of(*this, "ThreadPool");
  detail::join_simulated_jobs_of(*this);
  pool_->drain(detail::never);
}

void ThreadPool::dispatch(Runnable runnable) {
  detail::Thread& thread = detail::this_thread();
  detail::Work& work = DispatchAccess::unwrap(runnable);
  if (work.pinned && work.home != nullptr) return send_home(thread, work);
  if (thread.processor != nullptr && thread.processor->pool == this) {
    return thread.processor->share(thread, detail::Lane::woken, work);
  }
  runnable = DispatchAccess::wrap(work);
  if (thread.simulator != nullptr && work.home == nullptr) {
    return thread.simulator->dispatch(std::move(runnable));  // through a limited view
  }
  pool_->inject(runnable);
}

const ThreadPool::Options& ThreadPool::options() const noexcept { return pool_->options; }

ThreadPool::Counters ThreadPool::counters() const { return pool_->counters(); }

}  // namespace weft
