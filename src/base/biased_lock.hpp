// A spin lock that costs no atomic instruction while only one thread uses it.
//
// Most jobs, queues and channels are only ever touched by one worker. Such a lock is biased to that
// worker, which takes it by naming it in its own Bias. Any other thread takes the spin lock
// instead, removes the lock's bias, and suspends all of the owner's biases with one heavy fence.
// The owner then spins like everyone else, and resumes its biases after a while.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/atomic.hpp"
#include "base/clock.hpp"
#include "base/tsan.hpp"

namespace weft::detail {

class BiasedLock;

/// One thread's side of the locks that are biased to it. It must outlive them all.
class Bias {
 public:
  /// Lets locks favour this thread from now on. The owning thread calls it.
  void resume() noexcept;
  /// While that is set, no lock favours this thread. The owning thread calls it.
  void renounce(bool renounced) noexcept;

 private:
  friend class BiasedLock;
  using Slot = Atomic<const BiasedLock*>;
  enum : std::uintptr_t { suspended = 1, suspending = 2 };

  void suspend() noexcept;
  void resume_if_due() noexcept;

  // The lock that the owner holds by bias, and one that it holds inside that. Only the owner writes
  // them. Its release stores pair with the acquire loads in BiasedLock::revoke().
  Slot held_{nullptr};
  Slot held_inside_{nullptr};
  // This object's address while biases are in force. The owner writes that, and whoever suspends
  // them writes the other values.
  Atomic<std::uintptr_t> key_{suspended};

  // The owner's policy for resuming.
  bool renounced_ = false;
  std::uint32_t spins_until_review_ = 64;
  Nanos reviewed_at_ = 0;
  std::uint32_t slow_reviews_ = 0;
  Nanos resumed_at_ = 0;
  Nanos resume_at_ = 0;
  Nanos penalty_ = 0;
};

/// All zero bytes are an unlocked, unbiased lock. Its holder must not suspend.
class BiasedLock {
 public:
  /// For the scheduler's own locks, which TSan must not take for hand-offs between users' code.
  enum class Announced : bool { yes, no };

  BiasedLock() = default;
  explicit BiasedLock(Announced announced) noexcept : announced_{announced} {}
  explicit BiasedLock(Bias& creator, Announced announced = Announced::yes) noexcept
      : owner_{reinterpret_cast<std::uintptr_t>(&creator)}, announced_{announced} {}

  /// `burst` is how often another thread could take it in a row without needing the caller.
  [[gnu::always_inline]] void lock(Bias& me, std::size_t burst = 0) noexcept {
    if (!lock_by_bias(me, me.held_)) [[unlikely]]
      lock_slowly(me, burst);
  }

  [[gnu::always_inline]] void unlock(Bias& me) noexcept {
    if (me.held_.load(relaxed) == this) [[likely]] {
      me.held_.store(nullptr, release);
    } else {
      unlock_slowly(me);
    }
  }

  /// Returns what `section` does, under the lock, or false if the lock does not favour the caller.
  [[gnu::always_inline]] bool if_biased(Bias& me, auto section) {
    if (!lock_by_bias(me, me.held_)) [[unlikely]]
      return false;
    struct Unlock {
      Bias::Slot& slot;
      [[gnu::always_inline]] ~Unlock() { slot.store(nullptr, release); }
    } const unlock{me.held_};
    return section();
  }

 private:
  [[gnu::always_inline]] bool lock_by_bias(Bias& me, Bias::Slot& slot) noexcept {
    if (slot.load(relaxed) != nullptr) [[unlikely]]
      return false;
    slot.store(this, release);
    // Pairs with the heavy fence in Bias::suspend(): either we see that the bias is gone, or the
    // revoker sees that we hold the lock.
    light_fence();
    if (owner_.load(relaxed) == me.key_.load(relaxed)) [[likely]]
      return true;
    slot.store(nullptr, release);
    return false;
  }

  // No bias is in force while announcing(), so only the spin lock has to ask.
  bool is_announced() const noexcept { return announcing() && announced_ == Announced::yes; }

  void lock_slowly(Bias& me, std::size_t burst) noexcept;
  void unlock_slowly(Bias& me) noexcept;
  void lock_by_spinning(Bias& me, std::size_t burst) noexcept;
  void revoke(Bias& owner) noexcept;
  void bias_if_habitual(Bias& me) noexcept;

  // The favoured Bias, or 0. Written with the spin lock held.
  Atomic<std::uintptr_t> owner_{0};
  // The spin lock. The acquire exchange pairs with the release store in unlock_slowly().
  Atomic<bool> taken_{false};
  Announced announced_ = Announced::yes;

  // Guarded by the spin lock: who took it last, how often in a row, and how often that misled us.
  std::uint16_t streak_ = 0;
  std::uint32_t last_taker_ : 28 = 0;
  std::uint32_t revocations_ : 4 = 0;
};

class [[nodiscard]] Locked {
 public:
  [[gnu::always_inline]] Locked(Bias& me, BiasedLock& lock, std::size_t burst = 0) noexcept
      : me_{me}, lock_{lock} {
    lock_.lock(me_, burst);
  }
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  [[gnu::always_inline]] ~Locked() { lock_.unlock(me_); }

 private:
  Bias& me_;
  BiasedLock& lock_;
};

}  // namespace weft::detail
