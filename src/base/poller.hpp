// How a thread that has descriptors to watch sleeps. io/ implements it.
#pragma once

#include "base/clock.hpp"

namespace weft::detail {

/// Never destroyed. Only the thread that sleeps in it calls it, except for interrupt().
class Poller {
 public:
  /// Collects events, sleeping until there is one or until `deadline`. May return early.
  virtual void wait(Nanos deadline) noexcept = 0;
  /// Wakes the waiters of what wait() collected.
  virtual void deliver() noexcept = 0;
  /// Both, without sleeping.
  virtual void poll() noexcept = 0;
  /// Ends the current wait(), or else the next.
  virtual void interrupt() noexcept = 0;
  /// The thread will not poll again.
  virtual void close() noexcept = 0;

 protected:
  ~Poller() = default;
};

}  // namespace weft::detail
