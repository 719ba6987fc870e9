// One of a pool's threads, as seen from its own stack.
#pragma once

#include <cstdint>
#include <thread>

#include "dispatch/pool.hpp"
#include "dispatch/thief.hpp"
#include "dispatch/thread_memory.hpp"
#include "fiber/fiber.hpp"

namespace weft::detail {

class Worker final : public Processor {
 public:
  enum class State : std::uint8_t { vacant, awake, asleep };

  /// Equal for as long as the worker stays in one stretch of one fiber.
  struct Progress {
    Nanos last_seen = never;
    std::int32_t turns = 0;
    const Strand* strand = nullptr;

    bool operator==(const Progress&) const = default;
  };

  Worker(Pool& owner, std::size_t position);

  /// The thread's whole life.
  void serve() noexcept;

  // Any thread may call these.
  bool is_awake() const noexcept { return state.load(seq_cst) == State::awake; }
  /// It has been inside fibers for so long that what waits for it should go elsewhere.
  bool is_stuck(Nanos now) const noexcept { return now - stuck_after > last_seen_.get(); }
  /// For longer than the kernel usually keeps a thread off its CPU. Placement lasts, so it waits.
  bool is_long_stuck(Nanos now) const noexcept { return is_stuck(now - 4 * millisecond); }
  void add_counters_to(ThreadPool::Counters&) const noexcept;
  /// Null while it has none.
  const Thread* thread() const noexcept { return serving_.load(acquire); }
  Progress progress(const Thread& own) const noexcept;
  /// Whether its queues or its timers hold something that could run.
  bool keeps_work_waiting(const Thread& own, Nanos now) const noexcept;

  // The pool calls these under its mutex.
  Parker& parker() const noexcept { return host_->parker; }
  /// Fails if any fiber still belongs to this thread.
  bool try_vacate() noexcept;

  const std::size_t index;
  // Written under the pool's mutex. Its seq_cst accesses pair with those of Idle's counts.
  alignas(cache_line) Atomic<State> state{State::vacant};
  // Guarded by the pool's mutex.
  Worker* next = nullptr;
  Worker* prev = nullptr;
  std::thread os_thread;

 private:
  static constexpr Nanos stuck_after = 500 * microsecond;

  // worker.cpp: running work.
  void call_for_help() noexcept override;
  Work* pick() noexcept;
  void run(Work&) noexcept;
  bool take_in(Fiber& migrant) noexcept;
  void tick() noexcept;
  void restart_turns(std::int32_t turns) noexcept;
  void gather(Nanos now) noexcept;
  void poll_descriptors(Nanos now) noexcept;
  bool has_own_work() const noexcept {
    return !inbox_.empty() || !pinned_.empty() || !deque.looks_empty();
  }
  void promote_oldest(Nanos now) noexcept;
  Nanos next_timer() const noexcept;

  // placement.cpp
  struct Candidate {
    Worker* worker;
    std::uint32_t load;
  };
  /// The least loaded of a few other workers, or else no worker and `load`.
  Candidate lighter_than(std::uint32_t load) noexcept;
  bool send_elsewhere(Work&) noexcept;
  void spawn_after_accept(Work&) noexcept override;
  std::uint32_t load() const noexcept { return residents.get() + deque.size(Lane::placed); }

  // waiting.cpp: having no work.
  /// Null if the thread has retired.
  Work* wait_for_work() noexcept;
  Work* search() noexcept;
  bool nap(Nanos until) noexcept;
  bool sleep() noexcept;

  Pool& owner_;
  ThreadMemory memory_;
  // Its thread writes it. The release pairs with the acquire in thread().
  Atomic<const Thread*> serving_{nullptr};
  // When its thread was last on its own stack with work to do, or `never` while it has none.
  Counter<Nanos> last_seen_;

  alignas(cache_line) Thief thief_;
  bool scheduling_ = false;  // on its own stack, and about to pick work itself
  bool searching_ = false;
  std::int32_t turns_per_tick_ = 0;
  Nanos spin_budget_ = 0;
  Nanos next_poll_ = 0;
  Nanos next_rescue_ = 0;
  Nanos next_sweep_ = 0;
  std::size_t placement_cursor_;

  // Keeps the oldest spawned work from starving under newer work.
  struct Promotion {
    std::uint32_t departures = 0;
    std::uint32_t size_after = 0;  // of the lane, if the last tick promoted
    bool just_done = false;
    Nanos due = 0;
    Nanos interval = 0;
  } promotion_;

  // Its thread writes these, for ThreadPool::counters().
  Counter<std::uint64_t> switches_;
  Counter<std::uint64_t> migrations_;
  Counter<std::uint64_t> held_back_;
};

}  // namespace weft::detail
