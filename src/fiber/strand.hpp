#pragma once

#include <cstdint>

#include "base/biased_lock.hpp"
#include "fiber/waiter.hpp"

namespace weft::detail {

class Locals;
struct ExecutionContext;

/// The part of a job or scope that its waits need to see.
struct CancelScope {
  // The flags.
  static constexpr std::uint32_t cancelled = 1U << 0;
  static constexpr std::uint32_t unarmed = 1U << 1;  // has a deadline that no timer watches yet
  static constexpr std::uint32_t seen = 1U
                                        << 2;  // the code inside has been told that it is cancelled
  static constexpr std::uint32_t explored = 1U << 3;  // under sim::explore; children inherit it
  static constexpr std::uint32_t first_free_flag = 1U << 4;
  /// With any of these, a check for cancellation takes the slow path.
  static constexpr std::uint32_t needs_attention = cancelled | unarmed | explored;

  /// An `unwinding` that shields every wait.
  static constexpr std::int32_t always_shielded = -1;

  bool has(std::uint32_t any_of) const noexcept { return (flags.load(acquire) & any_of) != 0; }
  /// has(cancelled), for an answer that users' code may act on.
  bool observe_cancellation() const noexcept { return announce_acquire_if(has(cancelled), &flags); }
  // The lock is held for these two.
  void set(std::uint32_t added) noexcept { flags.store(flags.load(relaxed) | added, release); }
  void clear(std::uint32_t gone) noexcept { flags.store(flags.load(relaxed) & ~gone, release); }

  BiasedLock lock;
  // Written under the lock. The release store lets has() stand in for taking it.
  Atomic<std::uint32_t> flags{0};
  // Exceptions that were in flight on entry. With more, a destructor is running, which is shielded.
  std::int32_t unwinding = 0;
  // Whoever runs the code inside. Only it writes this, and clears it under the lock. Its release
  // store pairs with the acquire loads of cancellers.
  Atomic<Waiter*> waiter{nullptr};
};

/// The scope of code that is in no job. Nobody writes to it.
extern CancelScope no_scope;

/// A line of execution that can wait: a fiber, a plain thread or a coroutine.
struct Strand {
  Thread* thread = nullptr;  // where it runs now; after a suspension, trust only this
  CancelScope* scope = &no_scope;
  Waiter waiter;
  Locals* locals = nullptr;

  bool is_thread() const noexcept { return waiter.sleep == Waiter::Sleep::blocks; }
};

/// A strand whose waits block the thread.
struct ThreadStrand : Strand {
  ThreadStrand(Thread& owner, ExecutionContext& stack) noexcept : context{stack} {
    thread = waiter.thread = &owner;
  }
  ExecutionContext& context;
};

}  // namespace weft::detail
