// A worker without work: it spins, naps while others look lively, sleeps, and may retire.
#include <algorithm>

#include "dispatch/worker.hpp"

namespace weft::detail {
namespace {

// Spinning grows while work keeps coming just after the worker has fallen asleep, and else dies
// out.
constexpr Nanos longest_spin = 40 * microsecond;
constexpr Nanos spin_step = 2 * microsecond;
// A reply to one of our residents often comes this soon, and then the pool need not hear of our
// rest.
constexpr Nanos reply_time = microsecond;

// Two naps must be shorter than the millisecond in which waiting work has to be found.
constexpr Nanos shortest_nap = 50 * microsecond;
constexpr Nanos longest_nap = 200 * microsecond;

constexpr Nanos idle_before_trimming = second;
constexpr Nanos between_retirement_attempts = 10 * millisecond;

}  // namespace

Work* Worker::wait_for_work() noexcept {
  while (true) {
    if (Work* work = search()) {
      if (searching_) {
        searching_ = false;
        owner_.idle.stop_searching();
        owner_.call_spare_if_needed(*host_);
      }
      return work;
    }
    if (!sleep()) return nullptr;
  }
}

Work* Worker::search() noexcept {
  const Nanos start = monotonic_now();
  const Nanos join_search_at =
      start + (residents.get() != 0 ? std::min(reply_time, spin_budget_) : 0);
  Nanos spin_until = start + spin_budget_;
  Nanos next_look = start;
  Nanos nap_time = shortest_nap;
  bool lively = false;
  bool watched_once = false;
  last_seen_.set(never);
  thief_.begin_search(start);

  for (Nanos now = start;; now = monotonic_now()) {
    if (!has_own_work()) poll_descriptors(now);
    gather(now);
    if (now >= std::max(next_look, join_search_at)) {
      next_look = now + thief_.between_looks();
      searching_ = searching_ || owner_.idle.try_start_searching();
      const Thief::Look look = searching_ ? thief_.look(*host_, now) : Thief::Look{};
      lively |= look.lively;
      if (look.ripe_at != 0 && !std::exchange(watched_once, true)) {
        spin_until = std::max(spin_until, look.ripe_at + thief_.between_looks());
      }
    }
    if (has_own_work()) {
      restart_turns(0);
      last_seen_.set(now);
      if (Work* work = pick()) return work;
      last_seen_.set(never);
    }
    if (now < spin_until) {
      cpu_relax();
    } else if (std::exchange(lively, false) && nap(std::min(now + nap_time, next_timer()))) {
      nap_time = std::min(2 * nap_time, longest_nap);
      next_look = 0;
      watched_once = true;
    } else {
      return nullptr;
    }
  }
}

// A napper still counts as searching, so busy workers do not pay to wake it for every spawn.
bool Worker::nap(Nanos until) noexcept {
  Parker* nobody = nullptr;
  if (!owner_.napper.compare_exchange_strong(nobody, &parker(), seq_cst)) return false;
  if (!owner_.has_injected() && inbox_.empty()) parker().park_until(until);
  owner_.napper.store(nullptr, relaxed);
  return true;
}

// Returns false if the thread has retired.
bool Worker::sleep() noexcept {
  Thread& thread = *host_;
  restart_turns(0);
  owner_.fall_asleep(*this, searching_);
  owner_.call_spare_if_needed(thread);
  const bool was_given_work = !deque.is_empty(thread.bias);

  const Nanos since = monotonic_now();
  Nanos trim_at = since + idle_before_trimming;
  Nanos next_attempt = since;
  Nanos now = since;
  for (; !was_given_work && !is_awake() && !has_own_work() && now < next_timer();
       now = monotonic_now()) {
    if (now >= trim_at) {
      trim_at = never;
      thread.stacks.flush();
      thread.blocks.flush();
    }
    const Nanos retire_at = std::max(after(since, owner_.retirement_delay()), next_attempt);
    if (now >= retire_at) {
      if (owner_.try_retire(*this)) return false;
      next_attempt =
          now + std::clamp(now - since, 100 * microsecond,
                           std::max(owner_.retirement_delay(), between_retirement_attempts));
    } else {
      parker().park_until(std::min({trim_at, retire_at, next_timer()}));
    }
  }
  searching_ = is_awake() || owner_.wake_up(*this);
  if (!owner_.is_elastic()) watch_for_stalls();
  const bool missed_narrowly = now - since < longest_spin && !parker().shares_cpu_with_waker();
  spin_budget_ =
      missed_narrowly ? std::min(2 * spin_budget_ + spin_step, longest_spin) : spin_budget_ / 2;
  return true;
}

}  // namespace weft::detail
