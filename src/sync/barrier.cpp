// One who arrives and waits has arrived only for as long as its node can be claimed. So the last to
// arrive first claims all the others, and if one has been cancelled meanwhile, the rest start
// again.
#include <fmt/format.h>

#include <new>
#include <stdexcept>
#include <weft/sync/barrier.hpp>

#include "sync/primitive.hpp"

namespace weft::detail {
namespace {

class BarrierState : public Primitive<BarrierState> {
 public:
  static constexpr const char* name = "Barrier";

  /// Operation::value is this for an arrival, and otherwise the phase whose end is awaited.
  static constexpr std::int64_t arrival = -1;

  BarrierState(std::ptrdiff_t expected, Callback<> completion) noexcept
      : expected_{expected}, missing_{expected}, completion_{completion} {}

  static bool attempt(Thread& thread, Operation& operation) {
    BarrierState& barrier = of(operation);
    Arrivals claimed;
    {
      WakeList sent_back{thread};
      const Locked locked{thread.bias, barrier.lock_};
      if (operation.value != arrival) return barrier.phase_ > operation.value;
      if (!barrier.claim_if_last(1, claimed, sent_back)) return false;
    }
    barrier.end_phase(claimed);
    return true;
  }

  static bool enlist(Thread& thread, WaitNode& node) noexcept {
    BarrierState& barrier = of(*node.operation);
    const Locked locked{thread.bias, barrier.lock_};
    if (node.operation->value != arrival) {
      if (barrier.phase_ > node.operation->value) return false;
      barrier.watchers_.push(node);
    } else {
      if (barrier.missing_ - barrier.waiting_ <= 1) return false;
      barrier.waiters_.push(node);
      ++barrier.waiting_;
    }
    return true;
  }

  static void withdraw(Thread& thread, WaitNode& node) noexcept {
    BarrierState& barrier = of(*node.operation);
    const Locked locked{thread.bias, barrier.lock_};
    if (node.operation->value != arrival) return barrier.watchers_.withdraw(node);
    if (node.listed) --barrier.waiting_;
    barrier.waiters_.withdraw(node);
  }

  std::int64_t arrive(Thread& thread, std::ptrdiff_t count, bool drop) {
    Arrivals claimed;
    std::int64_t phase = 0;
    {
      WakeList sent_back{thread};
      const Locked locked{thread.bias, lock_};
      phase = phase_;
      const bool last = claim_if_last(count, claimed, sent_back);
      if (drop) --expected_;
      if (!last) {
        missing_ -= count;
        return phase;
      }
    }
    end_phase(claimed);
    return phase;
  }

  void destroy() noexcept {
    Primitive::destroy();
    watchers_.expect_no_waiters(name);
  }

 private:
  using Arrivals = Queue<WaitNode>;

  /// Returns true, with all waiting arrivals claimed, if `count` more of them end the phase.
  bool claim_if_last(std::ptrdiff_t count, Arrivals& claimed, WakeList& sent_back) {
    if (count < 1 || count > missing_) {
      throw_misuse(fmt::format(
          "{} arrived at a Barrier whose phase lacks {}; each member arrives once in each phase",
          count, missing_));
    }
    if (count + waiting_ < missing_) return false;
    std::ptrdiff_t present = count;
    while (present < missing_ && !waiters_.empty()) {
      WaitNode& node = *waiters_.front();
      --waiting_;
      if (!waiters_.claim(node)) continue;
      claimed.push(node);
      ++present;
    }
    if (present == missing_) {
      missing_ = 0;
      return true;
    }
    while (WaitNode* node = claimed.pop()) {
      waiters_.send_back(*node);
      sent_back.add(*node->waiter);
    }
    return false;
  }

  void end_phase(Arrivals& claimed) noexcept {
    completion_();
    Thread& thread = this_thread();  // the completion may have waited
    WakeList woken{thread};
    const Locked locked{thread.bias, lock_};
    ++phase_;
    missing_ = expected_;
    while (WaitNode* node = claimed.pop()) woken.add(*node->waiter);
    watchers_.claim_all(woken);
  }

  // The lock guards these.
  WaitQueue watchers_;
  std::int64_t phase_ = 0;
  std::ptrdiff_t expected_;
  std::ptrdiff_t missing_;      // of this phase, leaving out those who wait
  std::ptrdiff_t waiting_ = 0;  // the length of waiters_
  const Callback<> completion_;
};

}  // namespace

AnyBarrier::AnyBarrier(std::ptrdiff_t expected, Callback<> completion) {
  if (expected < 0) {
    throw std::invalid_argument{
        fmt::format("weft: a Barrier's count is {}; give 0 or more", expected)};
  }
  new (state_.bytes) BarrierState{expected, completion};
}

AnyBarrier::~AnyBarrier() { state_in<BarrierState>(state_).destroy(); }

std::int64_t AnyBarrier::arrive(std::ptrdiff_t n, bool drop) {
  switch_point(this_thread());
  const std::int64_t phase = state_in<BarrierState>(state_).arrive(this_thread(), n, drop);
  switch_point(this_thread());  // the completion may have waited
  return phase;
}

Operation AnyBarrier::arrival_operation() noexcept {
  return phase_operation(BarrierState::arrival);
}

Operation AnyBarrier::phase_operation(std::int64_t phase) const noexcept {
  return {&source_of<BarrierState>, &state_in<BarrierState>(state_), nullptr, phase};
}

bool AnyBarrier::wait(Operation operation) {
  return wait_for<BarrierState>(this_thread_on_entry(), operation);
}

}  // namespace weft::detail
