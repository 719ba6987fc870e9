// Unlocking wakes one waiter, which then competes with newcomers: handing the mutex over would make
// every lock cost a switch. Once that waiter has been passed over enough, newcomers have to wait.
#include "sync/mutex.hpp"

#include "sync/primitive.hpp"

namespace weft {
namespace detail {
namespace {

class MutexState : public Primitive<MutexState> {
 public:
  static constexpr const char* name = "Mutex";

  /// Operation::value.
  enum Standing : std::int64_t { newcomer, woken };

  [[gnu::always_inline]] static bool attempt(Thread& thread, Operation& operation) {
    MutexState& mutex = of(operation);
    const auto standing = static_cast<Standing>(operation.value);
    return mutex.try_lock(thread, standing) || mutex.spin(thread, standing);
  }

  static bool enlist(Thread& thread, WaitNode& node) noexcept {
    MutexState& mutex = of(*node.operation);
    const auto standing = static_cast<Standing>(node.operation->value);
    const Locked locked{thread.bias, mutex.lock_};
    if (mutex.admits(standing)) return false;
    if (standing == newcomer) {
      mutex.waiters_.push(node);
    } else {
      mutex.waiters_.push_front(node);
      mutex.one_is_woken_ = false;
      mutex.grievance_ += wasted_wake;
    }
    return true;
  }

  [[gnu::always_inline]] bool try_lock(Thread& thread, Standing standing) noexcept {
    const Locked locked{thread.bias, lock_};
    return take(thread, standing);
  }

  // These two make no call. Where they fail, lock() and unlock() do everything.
  [[gnu::always_inline]] bool lock_at_once(Thread& thread) noexcept {
    return lock_.if_biased(thread.bias, [&] { return take(thread, newcomer); });
  }
  [[gnu::always_inline]] bool unlock_at_once(Thread& thread) noexcept {
    return lock_.if_biased(thread.bias, [&] { return !needs_to_wake() && give_up(thread); });
  }

  [[gnu::noinline]] void lock() {
    Operation operation{nullptr, this, nullptr, newcomer};
    wait_for<MutexState>(this_thread_on_entry(), operation, Cancellable::no);
  }

  [[gnu::noinline]] void unlock() {
    Thread& thread = this_thread_on_entry();
    bool was_owner = false;
    {
      WakeList claimed{thread};
      const Locked locked{thread.bias, lock_};
      was_owner = give_up(thread);
      if (was_owner && needs_to_wake()) wake_one(claimed);
    }
    if (!was_owner) {
      throw_misuse(
          "a Mutex was unlocked by a fiber or thread that does not hold it; to hand a lock over, "
          "use a Semaphore");
    }
    switch_point(thread);
  }

  bool is_held_by_caller(Thread& thread) noexcept {
    const Locked locked{thread.bias, lock_};
    return owner_ == thread.strand;
  }

  void destroy() noexcept {
    const Locked locked{this_thread().bias, lock_};
    if (one_is_woken_) WaitQueue::destroyed_with_waiters(name);
    waiters_.expect_no_waiters(name);
  }

 private:
  // Grievance counts the newcomers that got in while the first waiter was waking.
  static constexpr std::uint32_t most_grievance = 1 << 14;
  static constexpr std::uint32_t wasted_wake = most_grievance / 4;
  // A waiter that can move is queued on its waker's worker. Giving way to it there costs only a
  // switch, and doing so soon keeps a thief from taking the mutex to another core.
  static constexpr std::uint8_t nearby_turn = 16;
  static constexpr unsigned shortest_spin = 8;
  static constexpr unsigned longest_spin = 64;

  bool admits(Standing standing) const noexcept {
    return owner_ == nullptr && (grievance_ < most_grievance || standing == woken);
  }

  [[gnu::always_inline]] bool take(const Thread& thread, Standing standing) noexcept {
    if (!admits(standing)) return false;
    owner_ = thread.strand;
    owners_thread_.store(&thread, relaxed);
    turns_.store(turns_.load(relaxed) + 1, relaxed);
    if (one_is_woken_) [[unlikely]] {
      one_is_woken_ = standing == newcomer;
      grievance_ = one_is_woken_ ? grievance_ + grievance_per_turn_ : 0;
    }
    return true;
  }

  /// Returns false if the caller is not the owner.
  [[gnu::always_inline]] bool give_up(const Thread& thread) noexcept {
    if (owner_ != thread.strand) [[unlikely]]
      return false;
    owner_ = nullptr;
    owners_thread_.store(nullptr, relaxed);
    return true;
  }

  bool needs_to_wake() const noexcept { return !waiters_.empty() && !one_is_woken_; }

  void wake_one(WakeList& claimed) noexcept {
    WaitNode& first = *waiters_.claim_first();  // nothing else can claim a waiter of ours
    first.operation->value = woken;
    waiters_.send_back(first);
    claimed.add(*first.waiter);
    one_is_woken_ = true;
    grievance_per_turn_ = first.waiter->sleep == Waiter::Sleep::travels ? nearby_turn : 1;
  }

  /// Waits a little for an owner that may be running on another thread.
  [[gnu::noinline]] bool spin(Thread& thread, Standing standing) {
    {
      const Locked locked{thread.bias, lock_};
      if (owner_ == thread.strand) {
        throw_misuse("a Mutex was locked twice by the same fiber or thread; it is not recursive");
      }
      if (owners_thread_.load(relaxed) == &thread || grievance_ >= most_grievance) return false;
    }
    const std::uint32_t turn = turns_.load(relaxed);
    for (unsigned pauses = shortest_spin; pauses <= longest_spin; pauses *= 2) {
      relax_for(pauses);
      // Joining in a rapid run of turns would only move the mutex from core to core.
      if (turns_.load(relaxed) != turn) break;
      if (owners_thread_.load(relaxed) == nullptr && try_lock(thread, standing)) return true;
    }
    return false;
  }

  // The lock guards these.
  const Strand* owner_;
  // Where it was locked, and how often. Spinners also read these two, as hints that order nothing.
  Atomic<const Thread*> owners_thread_;
  Atomic<std::uint32_t> turns_;
  std::uint32_t grievance_;
  std::uint8_t grievance_per_turn_;
  bool one_is_woken_;
};

}  // namespace

Operation lock_operation(Mutex& mutex) noexcept {
  return {&source_of<MutexState>, &mutex.state_, nullptr, MutexState::newcomer};
}

bool is_held_by_caller(Thread& thread, Mutex& mutex) noexcept {
  return static_cast<MutexState*>(lock_operation(mutex).object)->is_held_by_caller(thread);
}

}  // namespace detail

using detail::MutexState;
using detail::state_in;

Mutex::~Mutex() { state_in<MutexState>(state_).destroy(); }

void Mutex::lock() {
  detail::Thread* const thread = detail::current_thread;
  auto& mutex = state_in<MutexState>(state_);
  if (thread == nullptr || !mutex.lock_at_once(*thread)) [[unlikely]]
    mutex.lock();
}

bool Mutex::try_lock() noexcept {
  const detail::SwitchPoints around{detail::this_thread_on_entry()};
  return state_in<MutexState>(state_).try_lock(around.thread, MutexState::newcomer);
}

void Mutex::unlock() {
  detail::Thread* const thread = detail::current_thread;
  auto& mutex = state_in<MutexState>(state_);
  if (thread == nullptr || !mutex.unlock_at_once(*thread)) [[unlikely]]
    mutex.unlock();
}

}  // namespace weft
