// Trying again to start a pool's thread after the system has refused one.
//
// The pool's other threads may all be blocked by then, so the background thread does it.
#pragma once

#include "base/clock.hpp"

namespace weft::detail {

class Pool;

/// Keeps a pool known to the background thread. Make it the pool's last member.
class ThreadRetry {
 public:
  explicit ThreadRetry(Pool& owner);
  ThreadRetry(const ThreadRetry&) = delete;
  ThreadRetry& operator=(const ThreadRetry&) = delete;
  ~ThreadRetry();

  /// Has each pool whose work still waits at `when` call for a worker again. Returns false if the
  /// background thread cannot be started either.
  static bool schedule(Nanos when) noexcept;

  Pool& pool;
  // Guarded by the mutex of the list of pools.
  ThreadRetry* next = nullptr;
  ThreadRetry* prev = nullptr;
};

}  // namespace weft::detail
