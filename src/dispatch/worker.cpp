#include "dispatch/worker.hpp"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "base/os_thread.hpp"
#include "base/peek.hpp"
#include "fiber/observation.hpp"
#include "time/timers.hpp"

namespace weft::detail {
namespace {

// A tick reads the clock and visits the worker's own stack. The turns between ticks adapt, so that
// they come about this often whether fibers run for nanoseconds or milliseconds. Among long turns a
// tick finds the caches cold, and so it comes more rarely.
constexpr Nanos tick_period = 20 * microsecond;
constexpr Nanos cold_tick_period = 100 * microsecond;
constexpr Nanos turns_per_cold_tick = 64;
constexpr std::int32_t most_turns_per_tick = 1024;
constexpr std::int32_t turns_after_idling = 4;

// A poll is a system call, so a busy worker makes one only every few ticks.
constexpr Nanos between_polls = 250 * microsecond;

constexpr Nanos first_promotion = millisecond;
constexpr Nanos slowest_promotion = 64 * millisecond;

constexpr std::size_t stacks_per_worker = 1024;
constexpr std::size_t most_stacks_per_worker = 16 * stacks_per_worker;

void unblock_fault_signals() noexcept {
  sigset_t faults;
  sigemptyset(&faults);
  sigaddset(&faults, SIGSEGV);
  pthread_sigmask(SIG_UNBLOCK, &faults, nullptr);
}

}  // namespace

Worker::Worker(Pool& owner, std::size_t position)
    : Processor{owner.face, owner.idle, owner.modes},
      index{position},
      owner_{owner},
      thief_{owner, *this},
      placement_cursor_{position} {
  const auto others = static_cast<std::uint32_t>(owner.options.max_threads - 1);
  placements_per_resident_ = owner.is_elastic() ? UINT32_MAX : 2 * others;
  last_seen_.set(never);
}

void Worker::serve() noexcept {
  Thread& thread = this_thread();
  unblock_fault_signals();
  memory_ = ThreadMemory::above(__builtin_frame_address(0));
  thread.stacks.set_capacity(stacks_per_worker, most_stacks_per_worker);
  thread.processor = this;
  if (owner_.confines) thread.slots.ordering = Ordering::ordered;
  const Dispatcher* const face = pool;
  host_ = &thread;
  serving_.store(&thread, release);
  if (!owner_.is_elastic()) watch_for_stalls();
  searching_ = true;  // the pool counted us as a searcher
  scheduling_ = true;
  for (Work* work = wait_for_work(); work != nullptr;) {
    run(*work);
    work = pick();
    if (work == nullptr) work = wait_for_work();
  }
  announce_acquire(face);  // for the destructors of thread_local objects, and whoever joins us
  thread.processor = nullptr;
  thread.stacks.set_capacity(StackCache::default_capacity);
}

void Worker::call_for_help() noexcept {
  if (!scheduling_) owner_.call_spare();
}

Work* Worker::pick() noexcept {
  while (handoff == nullptr) {
    if (turns_until_tick_ <= 0) tick();
    if (handoff != nullptr) break;
    inbox_.move_to(pinned_);
    if (callers_ == nullptr && pinned_.empty() && deque.looks_empty()) return nullptr;
    handoff = Processor::next(*host_, After::suspending);
  }
  return std::exchange(handoff, nullptr);
}

void Worker::run(Work& work) noexcept {
  const bool ours = DispatchAccess::pool_of(*work.dispatcher) == pool;
  if (work.is_fiber()) {
    if (work.home != nullptr && work.home != this && !take_in(static_cast<Fiber&>(work))) return;
  } else if (ours && work.pinned && !work.placed && placements_due_ != 0) {
    if (send_elsewhere(work)) return;
  }
  if (!deque.looks_empty() && owner_.idle.wants_work()) owner_.call_spare();
  if (tracing.load(relaxed)) [[unlikely]] {
    turns_per_tick_ = 1;
    hasten_tick();
  }
  scheduling_ = false;
  if (work.dispatcher == pool) {
    run_direct(*host_, work);
  } else {
    run_hosted(*host_, work, ours ? this : nullptr);
  }
  scheduling_ = true;
}

// The safety net for Migrating fibers. Returns false if the fiber has to resume where it was.
bool Worker::take_in(Fiber& migrant) noexcept {
  auto& previous = static_cast<Worker&>(*migrant.home);
  if (previous.memory_.is_referenced_by(migrant.context)) {
    held_back_.add();
    previous.post(migrant);
    return false;
  }
  migrations_.add();
  adopt(migrant);
  return true;
}

void Worker::tick() noexcept {
  const Nanos now = monotonic_now();
  const Nanos elapsed = std::max<Nanos>(now - last_seen_.get(), 1);
  const Nanos period =
      std::clamp(turns_per_cold_tick * elapsed / turns_per_tick_, tick_period, cold_tick_period);
  const Nanos fitting = turns_per_tick_ * period / elapsed;
  const Nanos most = std::min(4 * turns_per_tick_, most_turns_per_tick);
  restart_turns(static_cast<std::int32_t>(std::clamp<Nanos>(fitting, 1, most)));
  last_seen_.set(now);

  if (now >= next_poll_) poll_descriptors(now);
  gather(now);
  promote_oldest(now);
  if (now >= next_rescue_) {
    next_rescue_ = now + stuck_after / 2;
    thief_.rescue(*host_, now);
  }
}

void Worker::restart_turns(std::int32_t turns) noexcept {
  switches_.add(static_cast<std::uint64_t>(turns_per_tick_ - std::max(turns_until_tick_, 0)));
  turns_until_tick_ = turns_per_tick_ = turns != 0 ? turns : turns_after_idling;
}

// Brings in everything that becomes runnable without this worker's doing, and ages its stacks.
void Worker::gather(Nanos now) noexcept {
  expect_not_forked();
  if (ThreadTimers* timers = host_->timers) {
    timers->own.fire_due(*host_, now);
    timers->watched.fire_due(*host_, now);
  }
  if (owner_.has_injected()) deque.push_all(host_->bias, Lane::woken, owner_.take_injected());
  // Not in tick(), which a worker that only wakes for a heartbeat never reaches.
  if (now >= next_sweep_) {
    next_sweep_ = now + second;
    host_->stacks.sweep();
  }
}

void Worker::poll_descriptors(Nanos now) noexcept {
  next_poll_ = now + between_polls;
  if (auto& here = owner_.worker_on(sched_getcpu()); here.get() != this) here.set(this);
  host_->parker.poll();
}

// In a tree of spawns the oldest is the largest, and starting it early buries the path that is
// being worked on, with its stacks. So promotions slow down for as long as they make the lane grow.
void Worker::promote_oldest(Nanos now) noexcept {
  const std::uint32_t size = deque.size(Lane::spawned);
  const std::uint32_t departures = deque.departures(Lane::spawned);
  if (size == 0) {
    promotion_ = {};
    return;
  }
  if (promotion_.interval == 0 || departures != promotion_.departures) {
    promotion_.interval = std::max(promotion_.interval, first_promotion);
    promotion_.due = now + promotion_.interval;
  } else if (promotion_.just_done && size > promotion_.size_after + 1) {
    promotion_.interval = std::min(2 * promotion_.interval, slowest_promotion);
    promotion_.due = now + promotion_.interval;
  }
  promotion_.just_done = now >= promotion_.due;
  if (promotion_.just_done) handoff = deque.pop_oldest(host_->bias, Lane::spawned);
  promotion_.departures = deque.departures(Lane::spawned);
  promotion_.size_after = size - 1;
}

Nanos Worker::next_timer() const noexcept {
  const ThreadTimers* const timers = host_->timers;
  return timers == nullptr ? never : std::min(timers->own.earliest(), timers->watched.earliest());
}

bool Worker::try_vacate() noexcept {
  if (arrivals.get() != emigrants_.load(acquire) || !deque.is_empty(host_->bias)) return false;
  serving_.store(nullptr, relaxed);
  state.store(State::vacant, seq_cst);
  return true;
}

void Worker::add_counters_to(ThreadPool::Counters& total) const noexcept {
  total.spawns += spawns.get();
  total.switches += switches_.get();
  total.steals += thief_.steals.get();
  total.migrations += migrations_.get();
  total.held_back += held_back_.get();
  for (const Lane lane : all_lanes) total.queue_depth += deque.size(lane);
  if (const Thread* const own = thread()) total.young_stacks += own->stacks.size();
}

Worker::Progress Worker::progress(const Thread& own) const noexcept {
  return {last_seen_.get(), peek(turns_until_tick_), peek(own.strand)};
}

bool Worker::keeps_work_waiting(const Thread& own, Nanos now) const noexcept {
  if (!inbox_.empty() || !pinned_.looks_empty() || !deque.looks_empty()) return true;
  const ThreadTimers* const timers = peek(own.timers);
  return timers != nullptr && timers->own.peek_earliest() <= now;
}

}  // namespace weft::detail
