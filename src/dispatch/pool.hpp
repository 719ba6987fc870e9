// What a pool's workers share: who is awake, and the work that comes from outside.
#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <thread>
#include <weft/dispatch/thread_pool.hpp>

#include "dispatch/idle.hpp"
#include "dispatch/thread_retry.hpp"

namespace weft::detail {

class Worker;

class Pool {
 public:
  /// `options` are complete and valid.
  Pool(ThreadPool& face, ThreadPool::Options options);
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  static Pool& of(ThreadPool& face) noexcept { return *face.pool_; }

  bool is_elastic() const noexcept { return options.max_threads > options.core_threads; }

  /// Workers are made on demand, and live as long as the pool, though their threads may retire.
  std::size_t worker_count() const noexcept { return worker_count_.load(acquire); }
  Worker& worker(std::size_t index) const noexcept { return *workers_[index]; }

  /// Queues work from outside the pool. Throws, leaving it with the caller, if no thread can run
  /// it.
  void inject(Runnable& work);
  bool has_injected() const noexcept { return injected_count_.load(seq_cst) != 0; }
  /// One worker's share of it, oldest first.
  Queue<Work> take_injected() noexcept;

  /// Wakes or starts a worker to search, if the idle protocol wants one.
  void call_spare() noexcept;
  /// The same, if any queue has work: the second rule of the idle protocol.
  void call_spare_if_needed(Thread&) noexcept;
  /// The same, and it ends the pause that follows a failure to start a thread.
  void retry_threads(Thread&) noexcept;

  /// Sends unstarted work to `target`, or with none to a new thread, along with up to `companions`
  /// of the caller's spawns. Returns false if it cannot.
  bool place(Thread&, Work&, Worker* target, std::uint32_t companions = 0) noexcept;
  /// The worker that last polled there, or null. Workers write it, as a hint, when they have moved.
  Counter<Worker*>& worker_on(int cpu) noexcept {
    return workers_by_cpu_[static_cast<std::size_t>(cpu) % workers_by_cpu_.size()];
  }
  bool has_vacancy() const noexcept { return threads_.get() < options.max_threads; }

  // A worker calls these for itself.
  void fall_asleep(Worker&, bool was_searching) noexcept;
  /// Returns true if somebody had called it to search meanwhile.
  bool wake_up(Worker&) noexcept;
  /// How long a sleeping worker waits before try_retire(), or `never`.
  Nanos retirement_delay() const noexcept;
  /// If this succeeds, the caller must not touch the pool again.
  bool try_retire(Worker&) noexcept;

  /// Retires every thread once it has no fibers. Returns false if that outlasts `deadline`.
  bool drain(Nanos deadline);

  ThreadPool::Counters counters() const;

  ThreadPool& face;
  const ThreadPool::Options options;
  const FloatModes modes = FloatModes::current();
  // Programs may rely on it to run one fiber at a time, so TSan is told of each switch.
  bool confines = options.max_threads == 1;
  alignas(cache_line) Idle idle;
  // The one searcher that may nap, which it sets and clears. A missed wake-up only delays work by
  // that nap. The release pairs with the acquire in inject().
  Atomic<Parker*> napper{nullptr};

 private:
  // The mutex is held for these. They return whom to unpark once it is released, or null.
  Parker* call_spare_locked() noexcept;
  Parker* call(Worker& sleeper) noexcept;
  Worker* try_start_thread() noexcept;
  Worker& start_thread_locked();

  alignas(cache_line) std::array<Counter<Worker*>, 256> workers_by_cpu_;
  const std::unique_ptr<std::unique_ptr<Worker>[]> workers_;
  // Written under the mutex. Its release publishes the new worker to worker_count().
  Atomic<std::size_t> worker_count_{0};
  Counter<std::size_t> threads_;  // written under the mutex
  // Written by drain(). It is seq_cst, as it is a condition that the workers' Parkers sleep on.
  Atomic<unsigned> drainers_{0};

  alignas(cache_line) mutable std::mutex mutex_;  // guards all below
  List<Worker> sleepers_;  // the most recent first, so that others can retire
  std::size_t sleeper_count_ = 0;
  Queue<Work> injected_;
  // Written under the mutex. With Idle's counts it forms a pair of seq_cst flags: the injector sees
  // that the last searcher has stopped, or that one sees the work.
  Atomic<std::size_t> injected_count_{0};
  std::uint64_t injected_jobs_ = 0;
  Nanos next_thread_attempt_ = 0;
  std::thread last_retired_;  // each retiring thread joins the one before

  ThreadRetry retry_{*this};
};

// inspect/ defines these.
/// Throws if the environment has a bad setting for one of its tools.
void pool_created(Pool&);
void pool_destroyed(Pool&) noexcept;
/// A worker of a pool of fixed size calls it whenever it has become awake.
void watch_for_stalls() noexcept;

}  // namespace weft::detail
