// Where tracing and the measuring of stacks look in. inspect/ defines the functions.
#pragma once

#include "base/atomic.hpp"

namespace weft::detail {

class Thread;
struct Work;

// Written by inspect/ as a tool starts or stops. They order nothing.
[[gnu::visibility("hidden")]] extern constinit Atomic<bool> tracing;
[[gnu::visibility("hidden")]] extern constinit Atomic<bool> observing_spawns;

/// `job` is about to be queued for the first time.
[[gnu::cold]] void observe_spawn(Thread&, Work& job) noexcept;
/// The caller is about to make `work` runnable.
[[gnu::cold]] void trace_wake(Thread&, Work& work) noexcept;

/// Lives while a thread runs one stretch of some work. When tracing, a worker goes back to its own
/// stack after each, so that fibers' own switches need no check.
class TracedStretch {
 public:
  TracedStretch(Thread& thread, Work& work) noexcept
      : thread_{tracing.load(relaxed) && begin(thread, work) ? &thread : nullptr} {}
  TracedStretch(const TracedStretch&) = delete;
  TracedStretch& operator=(const TracedStretch&) = delete;
  ~TracedStretch() {
    if (thread_ != nullptr) end(*thread_);
  }

 private:
  [[gnu::cold]] static bool begin(Thread&, Work&) noexcept;
  [[gnu::cold]] static void end(Thread&) noexcept;

  Thread* thread_;
};

}  // namespace weft::detail
