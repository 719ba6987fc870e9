// The word that decides a wait.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/atomic.hpp"

namespace weft::detail {

class Thread;
struct Work;

/// How a wait ended: the index of the source that won, or one of the values below.
using Outcome = std::int32_t;
inline constexpr Outcome outcome_cancelled = -1;
inline constexpr Outcome outcome_retry = -2;
inline constexpr Outcome outcome_pending = -3;

/// Peers, timers, the poller and cancellers race to claim a waiter, and exactly one wins. The
/// winner completes the operation and then wakes it; the losers leave it alone.
class Waiter {
 public:
  enum class Sleep : std::uint8_t {
    blocks,   // a plain thread
    stays,    // only its own thread resumes it, so it may be queued before it has suspended
    travels,  // any thread may resume it, so it is queued only once it has suspended
  };

  /// Begins a wait that a canceller of `scope` may claim. The caller holds that scope's lock.
  void open_cancellable(const void* scope) noexcept {
    open(reinterpret_cast<std::uintptr_t>(scope));
  }
  /// Begins a wait that only its sources can claim.
  void open_uncancellable(bool one_source) noexcept { open(one_source ? uncontested : contested); }

  [[nodiscard]] bool claim(Outcome outcome) noexcept {
    std::uintptr_t state = state_.load(relaxed);
    if (state == uncontested) {
      state_.store(decided(outcome), relaxed);
      return true;
    }
    return !is_decided(state) && state_.compare_exchange_strong(state, decided(outcome), relaxed);
  }

  [[nodiscard]] bool claim_as_cancelled(const void* scope) noexcept {
    auto state = reinterpret_cast<std::uintptr_t>(scope);
    return state_.load(relaxed) == state &&
           state_.compare_exchange_strong(state, decided(outcome_cancelled), relaxed);
  }

  /// For the winner, if it cannot do the operation after all: the sleeper will attempt it again.
  void change_to_retry() noexcept { state_.store(decided(outcome_retry), relaxed); }

  bool is_open() const noexcept { return !is_decided(state_.load(relaxed)); }
  Outcome outcome() const noexcept {
    return static_cast<Outcome>(static_cast<std::intptr_t>(state_.load(relaxed)) >> 1);
  }

  /// The sleeper calls this once it has suspended, and the winner once the operation is complete.
  /// Returns true to the second of them, who then has to queue the sleeper.
  [[nodiscard]] bool meet() noexcept { return met_.load(acquire) || met_.exchange(true, acq_rel); }

  /// The same meeting for a thread, which has nothing to queue and watches for the winner instead.
  void signal() noexcept { met_.store(true, seq_cst); }
  bool is_signalled() const noexcept { return met_.load(seq_cst); }

  static std::size_t offset_of_state() noexcept;  // inspect/ defines it, for debuggers

  Sleep sleep = Sleep::blocks;
  Waiter* next = nullptr;  // in the winner's WakeList
  union {
    Work* work;      // what to queue
    Thread* thread;  // whom to unpark, if it blocks
  };
  Atomic<const char*> waits_for{nullptr};  // written by the sleeper, read by reports

 private:
  static constexpr std::uintptr_t uncontested = 0;
  static constexpr std::uintptr_t contested = 2;
  static constexpr std::uintptr_t decided(Outcome outcome) noexcept {
    return static_cast<std::uintptr_t>(outcome) << 1 | 1;
  }
  static constexpr bool is_decided(std::uintptr_t state) noexcept { return (state & 1) != 0; }

  void open(std::uintptr_t state) noexcept {
    met_.store(false, relaxed);
    state_.store(state, relaxed);
  }

  // The sleeper opens it, and the lock of a source or scope shows that to the claimers. It orders
  // nothing itself: the wake-up carries what the winner wrote.
  Atomic<std::uintptr_t> state_{decided(outcome_retry)};
  // Written by the sleeper and the winner; each one's release pairs with the other's acquire.
  Atomic<bool> met_{false};
};

}  // namespace weft::detail
