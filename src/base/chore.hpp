// Rare work that must happen even when every worker is busy, stuck or asleep.
#pragma once

#include "base/clock.hpp"

namespace weft::detail {

class Parker;

/// Runs on the one background thread, which starts on first use and sleeps while nothing is due.
/// A chore is never destroyed: make it with immortal<T>().
class Chore {
 public:
  /// Has run() called at `when`, or earlier if that is already planned. It takes a global lock, so
  /// keep it off fast paths. Throws std::system_error if the thread cannot be started.
  void schedule(Nanos when);

  /// For chores that may be left undone, such as returning memory.
  bool try_schedule(Nanos when) noexcept;

 protected:
  Chore() = default;
  ~Chore() = default;

 private:
  friend class ChoreThread;

  /// Returns when to run next, or `never`.
  virtual Nanos run(Nanos now) noexcept = 0;

  /// Called in place of run() when the thread is to stop. Returns true if nothing is left to do.
  virtual bool finish() noexcept = 0;

  // Guarded by the chore thread's mutex.
  Nanos due_ = never;
  Chore* next_ = nullptr;
  bool listed_ = false;
};

/// Users' code must not run on the background thread, where it would hold up every chore.
bool on_chore_thread() noexcept;

/// What the background thread sleeps on.
Parker& chore_parker() noexcept;

/// Finishes the pending chores and joins the background thread, unless one of them is still needed.
/// A later schedule() starts it again.
void stop_chores();

}  // namespace weft::detail
