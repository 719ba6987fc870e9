// The part of a pool's worker that fibers use as they spawn, wake and switch.
#pragma once

#include <cstdint>
#include <utility>

#include "base/counter.hpp"
#include "fiber/deque.hpp"
#include "fiber/inbox.hpp"
#include "fiber/thread.hpp"

namespace weft::detail {

/// Everything here is inline and touches only this worker's memory. The rest of scheduling
/// (stealing, sleeping, timers, placement) happens in dispatch/, on the thread's own stack, to
/// which a fiber switches whenever next() gives it nothing that it can run itself.
///
/// Only the worker's own thread calls these functions, except post().
class Processor {
 public:
  /// Whether the pool has a worker to spare and none that is searching.
  class Demand {
   public:
    bool wants_work(std::memory_order order = relaxed) const noexcept {
      return counts_.load(order) - 1 < one_searcher - 1;
    }

   protected:
    static constexpr std::uint64_t one_spare = 1;
    static constexpr std::uint64_t one_searcher = std::uint64_t{1} << 32;
    // Written by Idle. A pusher reads it after unlocking its deque, which pairs with the locked
    // check of that deque by the last worker to stop searching.
    Atomic<std::uint64_t> counts_{0};
  };

  enum class After : bool { ending, suspending };

  Processor(Dispatcher& owner, const Demand& demand, FloatModes start_modes) noexcept
      : pool{&owner}, plain_spawns_on{&owner}, modes{start_modes}, demand_{demand} {}

  /// Queues work that any worker may take.
  [[gnu::always_inline]] void share(Thread& thread, Lane lane, Work& work) noexcept {
    deque.push(thread.bias, lane, work);
    if (demand_.wants_work()) [[unlikely]]
      call_for_help();
  }

  /// Queues work that only this worker may run.
  void keep(Work& work) noexcept { pinned_.push(work); }

  /// The same, from any thread. The work may end, and its pool with it, before this returns.
  void post(Work& work) noexcept { post(work, work); }
  [[gnu::noinline]] void post(Work& newest, Work& oldest) noexcept {
    Parker& parker = host_->parker;
    if (inbox_.push(newest, oldest)) parker.unpark();
  }

  /// What to run next. Null if there is nothing, or if it is time for the worker's tick.
  [[gnu::always_inline]] Work* next(Thread& thread, After after) noexcept {
    if (callers_ != nullptr) return std::exchange(callers_, callers_->next);
    if (--turns_until_tick_ < 0) [[unlikely]]
      return nullptr;
    if (deque.looks_empty()) return pinned_.pop();
    if (after == After::ending && !has_woken_or_placed()) {
      return pinned_.empty() ? deque.pop_newest(thread.bias, Lane::spawned) : pinned_.pop();
    }
    return pinned_.empty() ? next_shared(thread, after) : next_of_both(thread, after);
  }

  /// What next() would give, where that is plain without a lock. Otherwise null.
  [[gnu::always_inline]] Work* plain_next() const noexcept {
    if (callers_ != nullptr) [[unlikely]]
      return callers_;
    if (turns_until_tick_ <= 0 || !deque.looks_empty()) [[unlikely]]
      return nullptr;
    return pinned_.front();
  }

  /// Takes what plain_next() has just given.
  void take_plain_next() noexcept {
    if (callers_ != nullptr) [[unlikely]] {
      callers_ = callers_->next;
    } else {
      --turns_until_tick_;
      pinned_.pop();
    }
  }

  /// next() and then keep(yielding), if that plainly gives a fiber that can go on here. Else null.
  [[gnu::always_inline]] Work* try_swap(const Thread& thread, Work& yielding) noexcept {
    if (!deque.looks_empty()) [[unlikely]]
      return nullptr;
    Work* const next = pinned_.front();
    if (callers_ != nullptr || turns_until_tick_ <= 0 || next == nullptr ||
        next->resumes_on != &thread) [[unlikely]] {
      return nullptr;
    }
    --turns_until_tick_;
    pinned_.rotate(yielding);
    return next;
  }

  /// Takes `spawned` if it is the newest and no woken work waits. The caller has to start it, and
  /// is what next() gives when that ends or suspends.
  [[gnu::always_inline]] bool try_call(Thread& thread, Work& caller, Work& spawned) noexcept {
    if (turns_until_tick_ <= 0 || !pinned_.empty() || has_woken_or_placed()) return false;
    if (!deque.pop_if_newest(thread.bias, Lane::spawned, spawned)) return false;
    --turns_until_tick_;
    run_next(caller);
    return true;
  }

  /// Puts `work` ahead of everything else.
  void run_next(Work& work) noexcept { work.next = std::exchange(callers_, &work); }

  /// Makes the next suspension go to the worker.
  void hasten_tick() noexcept { turns_until_tick_ = 0; }

  /// Whether `work` can start right here, with no word from the worker.
  bool starts_directly(const Work& work) const noexcept {
    return work.dispatcher == pool && (placements_due_ == 0 || work.placed || !work.pinned);
  }

  void admit(Work& work) noexcept {
    work.home = this;
    arrivals.add();
  }

  /// Takes over work that another worker has admitted.
  void adopt(Work& work) noexcept {
    Processor& previous = *work.home;
    admit(work);
    previous.emigrants_.fetch_add(1, release);
  }

  void dismiss(Work& work) noexcept {
    arrivals.subtract();
    if (work.resident) [[unlikely]]
      unsettle(work);
  }

  /// Counts pinned work as here to stay, so that the next ones to start may be sent elsewhere.
  void settle(Work& work) noexcept {
    if (work.resident) [[likely]]
      return;
    work.resident = true;
    residents.add();
    newest_resident_ = &work;
    if (settles_unrewarded_ == 0) {
      placements_due_ = placements_per_resident_;
    } else {
      --settles_unrewarded_;
    }
  }

  /// The same, for work that is about to wait, quite possibly for a fiber that it has just spawned.
  void settle_to_wait(Work& work) noexcept {
    settle(work);
    newest_resident_ = &work;
  }

  void unsettle(Work& work) noexcept {
    work.resident = false;
    residents.subtract();
    settles_unrewarded_ = 0;
    if (newest_resident_ == &work) newest_resident_ = nullptr;
    if (residents.get() == 0) placements_due_ = 0;
  }

  /// `acceptor` has taken a connection whose packets arrive on `cpu`. The next spawn is probably
  /// its handler, and has to go through spawn_after_accept().
  void note_accept(const Work& acceptor, int cpu) noexcept {
    plain_spawns_on = nullptr;
    accepted_ = {&acceptor, cpu};
  }
  virtual void spawn_after_accept(Work&) noexcept = 0;

  Dispatcher* const pool;
  const Dispatcher* plain_spawns_on;  // `pool`, except between those two calls
  const FloatModes modes;
  Work* handoff = nullptr;  // taken by next(), but left for the worker to run
  // Only its own thread writes these two, and `residents`.
  Counter<std::uint64_t> spawns;
  Counter<std::int64_t> arrivals;  // bodies that started or moved here, less those that ended here

 protected:
  ~Processor() = default;

  /// Wakes or starts another worker.
  virtual void call_for_help() noexcept = 0;

  Thread* host_ = nullptr;  // constant while any work has this as its home
  Queue<Work> pinned_;
  Work* callers_ = nullptr;  // see try_call(); the innermost first
  std::int32_t turns_until_tick_ = 0;
  std::uint32_t placements_due_ = 0;
  std::uint32_t placements_per_resident_ = 0;
  std::uint32_t settles_unrewarded_ = 0;  // how many more earn no placements
  const Work* newest_resident_ = nullptr;
  struct {
    const Work* by = nullptr;
    int cpu = 0;
  } accepted_;

 private:
  // A body that ends gives way to woken work, which is often its parent: that keeps a tree's live
  // stacks down to one path. In every other contest the two sides take turns.
  [[gnu::noinline]] Work* next_shared(Thread& thread, After after) noexcept {
    if (deque.size(Lane::placed) != 0) [[unlikely]] {
      const bool has_rival = (deque.size(Lane::woken) | deque.size(Lane::spawned)) != 0;
      if (!has_rival || takes_turn(placed_turn_))
        return deque.pop_oldest(thread.bias, Lane::placed);
    }
    if (deque.size(Lane::woken) != 0 && !spawned_goes_first(after)) {
      return deque.pop_oldest(thread.bias, Lane::woken);
    }
    return deque.pop_newest(thread.bias, Lane::spawned);
  }

  [[gnu::noinline]] Work* next_of_both(Thread& thread, After after) noexcept {
    if (spawned_goes_first(after) && deque.size(Lane::placed) == 0) {
      return deque.pop_newest(thread.bias, Lane::spawned);
    }
    if (has_woken_or_placed() && takes_turn(shared_turn_))
      return next_shared(thread, After::ending);
    return pinned_.pop();
  }

  bool has_woken_or_placed() const noexcept {
    return (deque.size(Lane::woken) | deque.size(Lane::placed)) != 0;
  }

  bool spawned_goes_first(After after) noexcept {
    return after == After::suspending && deque.size(Lane::spawned) != 0 &&
           takes_turn(spawned_turn_);
  }

  static bool takes_turn(bool& turn) noexcept { return turn = !turn; }

  const Demand& demand_;
  bool spawned_turn_ = false;
  bool shared_turn_ = false;
  bool placed_turn_ = false;

 public:
  // Other workers read these, so they have cache lines of their own.
  alignas(cache_line) Deque<Work> deque;
  alignas(cache_line) Counter<std::uint32_t> residents;

 protected:
  alignas(cache_line) Inbox<Work> inbox_;
  // Other workers add the fibers that they take over. The release pairs with try_vacate(), so that
  // the thread outlives their look at its memory.
  Atomic<std::int64_t> emigrants_{0};
};

}  // namespace weft::detail
