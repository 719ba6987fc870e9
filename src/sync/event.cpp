#include <fmt/format.h>

#include <stdexcept>
#include <weft/sync/event.hpp>

#include "sync/primitive.hpp"

namespace weft {
namespace detail {
namespace {

class Flag : public Primitive<Flag> {
 public:
  static bool attempt(Thread&, Operation& operation) noexcept { return of(operation).is_set(); }

  static bool enlist(Thread& thread, WaitNode& node) noexcept {
    Flag& flag = of(*node.operation);
    const Locked locked{thread.bias, flag.lock_};
    if (flag.is_set()) return false;
    flag.waiters_.push(node);
    return true;
  }

  bool is_set() const noexcept {
    if (!set_.load(acquire)) return false;
    announce_acquire(&lock_);
    return true;
  }

  /// What the caller has done so far happens before any wait returns.
  void announce() const noexcept { announce_release(&lock_); }

  void set() noexcept {
    Thread& thread = this_thread();
    WakeList woken{thread};
    const Locked locked{thread.bias, lock_};
    announce();
    set_.store(true, release);
    waiters_.claim_all(woken);
  }

 private:
  Atomic<bool> set_;  // written under the lock; its release pairs with the acquire in is_set()
};

struct EventFlag : Flag {
  static constexpr const char* name = "Event";
};

struct LatchFlag : Flag {
  static constexpr const char* name = "Latch";
  // Each count_down() writes it. The last one acquires what the others released, and sets the flag.
  Atomic<std::ptrdiff_t> count;
};

template <class S>
Operation operation_on(S& flag) noexcept {
  return {&source_of<S>, static_cast<Flag*>(&flag), nullptr, 0};
}

template <class S>
[[gnu::always_inline]] inline bool wait_for_flag(S& flag) {
  Operation operation = operation_on(flag);
  return wait_for<S>(this_thread_on_entry(), operation);
}

}  // namespace

Operation wait_operation(const Event& event) noexcept {
  return operation_on(state_in<EventFlag>(event.state_));
}

Operation wait_operation(const Latch& latch) noexcept {
  return operation_on(state_in<LatchFlag>(latch.state_));
}

}  // namespace detail

using detail::EventFlag;
using detail::LatchFlag;
using detail::state_in;

Event::~Event() { state_in<EventFlag>(state_).destroy(EventFlag::name); }
void Event::set() noexcept {
  const detail::SwitchPoints around{detail::this_thread()};
  state_in<EventFlag>(state_).set();
}
bool Event::is_set() const noexcept { return state_in<EventFlag>(state_).is_set(); }
bool Event::wait_unless_cancelled() const { return wait_for_flag(state_in<EventFlag>(state_)); }

Latch::Latch(std::ptrdiff_t count) {
  if (count < 0) {
    throw std::invalid_argument{fmt::format("weft: a Latch's count is {}; give 0 or more", count)};
  }
  auto& latch = state_in<LatchFlag>(state_);
  latch.count.store(count, detail::relaxed);
  if (count == 0) latch.set();
}

Latch::~Latch() { state_in<LatchFlag>(state_).destroy(LatchFlag::name); }

void Latch::count_down(std::ptrdiff_t n) {
  const detail::SwitchPoints around{detail::this_thread()};
  auto& latch = state_in<LatchFlag>(state_);
  latch.announce();
  std::ptrdiff_t left = latch.count.load(detail::relaxed);
  do {
    if (n < 0 || n > left) {
      throw std::logic_error{fmt::format(
          "weft: Latch::count_down({}) with {} left; count down only as often as it was made for",
          n, left)};
    }
  } while (!latch.count.compare_exchange_weak(left, left - n, detail::acq_rel, detail::relaxed));
  if (left == n && n != 0) latch.set();
}

bool Latch::try_wait() const noexcept { return state_in<LatchFlag>(state_).is_set(); }
bool Latch::wait_unless_cancelled() const { return wait_for_flag(state_in<LatchFlag>(state_)); }

}  // namespace weft
