#include "base/biased_lock.hpp"

#include <algorithm>
#include <utility>

#include "base/kernel.hpp"

namespace weft::detail {
namespace {

constexpr std::uint32_t spins_between_reviews = 256;
constexpr unsigned streak_for_bias = 16;  // doubled by each revocation of that lock
constexpr std::uint8_t most_revocations = 7;
constexpr std::size_t most_pauses_for_burst = 32;

// A heavy fence interrupts every core that runs this process, and undoes one resume(). So resumes
// are rationed over the whole process, and a thread whose biases do not last waits ever longer.
constexpr Nanos between_resumes = 100 * microsecond;
constexpr Nanos lasting = 100 * microsecond;
constexpr Nanos longest_penalty = 4 * millisecond;
// A thread that takes locks less often than this would save less than a heavy fence costs.
constexpr Nanos worthwhile_spin_interval = 100;
// But once it has paid for many fences in atomic instructions, it may as well try.
constexpr std::uint32_t most_slow_reviews = 64;

// Any thread advances it, once for each resume. It orders nothing.
std::atomic<Nanos> next_resume{0};

}  // namespace

void Bias::resume() noexcept {
  if (key_.load(acquire) != suspended) return;
  key_.store(reinterpret_cast<std::uintptr_t>(this), relaxed);
  // Pairs with the fence in BiasedLock::revoke(): either the revoker sees our key and suspends us,
  // or we see that its lock has no owner.
  full_fence();
}

void Bias::renounce(bool renounced) noexcept {
  renounced_ = renounced;
  if (renounced) suspend();
}

void Bias::suspend() noexcept {
  const auto in_force = reinterpret_cast<std::uintptr_t>(this);
  for (Backoff backoff;; backoff.pause()) {
    std::uintptr_t key = key_.load(acquire);
    if (key == suspended) return;
    if (key == in_force && key_.compare_exchange_strong(key, suspending, relaxed)) {
      heavy_fence();
      key_.store(suspended, release);
      return;
    }
  }
}

void Bias::resume_if_due() noexcept {
  spins_until_review_ = spins_between_reviews;
  if (key_.load(acquire) != suspended || renounced_ || announcing()) return;
  const Nanos now = monotonic_now();
  if (resumed_at_ != 0) {
    const bool lasted = now - resumed_at_ > lasting;
    penalty_ = lasted ? 0 : std::min(2 * penalty_ + 10 * microsecond, longest_penalty);
    resume_at_ = now + penalty_;
    resumed_at_ = 0;
  }
  const Nanos interval = (now - std::exchange(reviewed_at_, now)) / spins_between_reviews;
  if (now < resume_at_) return;
  if (interval > worthwhile_spin_interval && ++slow_reviews_ < most_slow_reviews) return;
  slow_reviews_ = 0;
  Nanos permit = next_resume.load(std::memory_order_relaxed);
  if (now < permit || !heavy_fence_available()) return;
  if (!next_resume.compare_exchange_strong(permit, now + between_resumes)) return;
  resumed_at_ = now;
  resume();
}

void BiasedLock::lock_slowly(Bias& me, std::size_t burst) noexcept {
  const bool is_nested = me.held_.load(relaxed) != nullptr;
  if (!is_nested || !lock_by_bias(me, me.held_inside_)) lock_by_spinning(me, burst);
}

void BiasedLock::unlock_slowly(Bias& me) noexcept {
  if (me.held_inside_.load(relaxed) == this) return me.held_inside_.store(nullptr, release);
  if (is_announced()) announce_release(this);
  taken_.store(false, release);
}

void BiasedLock::lock_by_spinning(Bias& me, std::size_t burst) noexcept {
  if (--me.spins_until_review_ == 0) me.resume_if_due();
  if (taken_.exchange(true, acquire)) [[unlikely]] {
    // Taking turns with a holder that has more to do would move the guarded cache lines between
    // cores for every operation. But staying out for long starves whoever depends on the caller.
    relax_for(std::min(burst / 2, most_pauses_for_burst));
    Backoff backoff;
    do {
      backoff.pause();
    } while (taken_.load(relaxed) || taken_.exchange(true, acquire));
  }
  if (is_announced()) announce_acquire(this);
  auto* const owner = reinterpret_cast<Bias*>(owner_.load(relaxed));
  if (owner == &me) return;
  if (owner != nullptr) revoke(*owner);
  bias_if_habitual(me);
}

void BiasedLock::revoke(Bias& owner) noexcept {
  owner_.store(0, relaxed);
  full_fence();  // pairs with the fence in Bias::resume()
  owner.suspend();
  for (const Bias::Slot* slot : {&owner.held_, &owner.held_inside_}) {
    for (Backoff backoff; slot->load(acquire) == this;) backoff.pause();
  }
  if (revocations_ < most_revocations) ++revocations_;
  streak_ = 0;
}

void BiasedLock::bias_if_habitual(Bias& me) noexcept {
  const auto address = reinterpret_cast<std::uintptr_t>(&me);
  const auto taker = static_cast<std::uint32_t>(address / alignof(Bias) % (1U << 28));
  streak_ = taker == last_taker_ ? streak_ + 1 : 0;
  last_taker_ = taker;
  if (streak_ == streak_for_bias << revocations_) owner_.store(address, relaxed);
}

}  // namespace weft::detail
