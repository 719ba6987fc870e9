#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <weft/fiber/dispatcher.hpp>
#include <weft/time/time.hpp>

namespace weft {

namespace detail {
class Pool;
}

/// The work-stealing M:N scheduler. Its threads start when there is work for them.
class WEFT_API ThreadPool : public Dispatcher {
 public:
  /// How a pool is set up. It may have 4096 threads at most.
  struct Options {
    /// Its threads are named after it.
    std::string name = "weft";
    /// Threads that never retire. 0: the CPUs that this process may use, but at most `max_threads`.
    std::size_t core_threads = 0;
    /// A thread is added, up to this many, when work waits and none is free. 0: as `core_threads`.
    std::size_t max_threads = 0;
    /// How long a thread above `core_threads` idles before it retires.
    Duration keep_alive = std::chrono::seconds{60};
  };

  /// A snapshot, taken without stopping anything.
  struct Counters {
    std::uint64_t spawns = 0;      ///< jobs given to the pool
    std::uint64_t switches = 0;    ///< times that a worker chose what to run next
    std::uint64_t steals = 0;      ///< fibers that one worker took from another's queue
    std::uint64_t migrations = 0;  ///< Migrating fibers that resumed on another thread
    std::uint64_t held_back = 0;   ///< resumes sent back because the stack pointed into the thread
    std::size_t queue_depth = 0;   ///< fibers that wait for any worker to take them
    std::size_t threads = 0;       ///< threads now
    std::size_t young_stacks = 0;  ///< free stacks that its workers keep at hand
    std::size_t old_stacks = 0;    ///< free stacks that all pools share, soon to be given back
    std::size_t all_stacks = 0;    ///< of the whole process: in use, young and old
  };

  /// Throws std::invalid_argument, naming the option, if one is out of range. Its fibers start with
  /// the caller's present floating-point modes.
  explicit ThreadPool(Options options);
  /// Waits for its fibers, without cancelling them. From one of them, it aborts with a message.
  ~ThreadPool() override;

  /// Queues `work` for a worker.
  void dispatch(Runnable work) final;

  /// The options, with the zeros filled in.
  const Options& options() const noexcept;
  /// What it has done so far.
  Counters counters() const;

 private:
  friend class detail::Pool;
  std::unique_ptr<detail::Pool> pool_;
};

}  // namespace weft
