#include "dispatch/pool.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/os_thread.hpp"
#include "dispatch/worker.hpp"
#include "time/alarm.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t most_injected_at_once = 32;
constexpr Nanos between_thread_attempts = 10 * millisecond;

void unpark_if_any(Parker* parker) noexcept {
  if (parker != nullptr) parker->unpark();
}

}  // namespace

Pool::Pool(ThreadPool& owner, ThreadPool::Options complete)
    : face{owner},
      options{std::move(complete)},
      idle{options.max_threads},
      workers_{std::make_unique<std::unique_ptr<Worker>[]>(options.max_threads)} {
  pool_created(*this);
}

Pool::~Pool() { pool_destroyed(*this); }

// Once the mutex is released the work may end and the pool be destroyed, so only parkers, which are
// never freed, are touched after that.
void Pool::inject(Runnable& runnable) {
  check_not_forked();
  Parker* sleeper = nullptr;
  {
    const std::lock_guard lock{mutex_};
    if (threads_.get() == 0) start_thread_locked();
    Work& work = DispatchAccess::unwrap(runnable);
    injected_jobs_ += work.is_fiber() || work.placed ? 0 : 1;
    injected_.push(work);
    injected_count_.store(injected_count_.load(relaxed) + 1, seq_cst);
    sleeper = call_spare_locked();
    if (sleeper == nullptr) sleeper = napper.load(acquire);
  }
  unpark_if_any(sleeper);
}

Queue<Work> Pool::take_injected() noexcept {
  Queue<Work> share;
  const std::lock_guard lock{mutex_};
  const std::size_t waiting = injected_count_.load(relaxed);
  // Work for an elastic pool may block, and must not hold other work behind it.
  const std::size_t fair = is_elastic() ? 1 : waiting / options.max_threads + 1;
  const std::size_t taken = std::min({waiting, fair, most_injected_at_once});
  for (std::size_t i = 0; i < taken; ++i) share.push(*injected_.pop());
  injected_count_.store(waiting - taken, relaxed);
  return share;
}

void Pool::call_spare() noexcept {
  if (threads_lost_to_fork()) return;
  std::unique_lock lock{mutex_};
  Parker* const sleeper = call_spare_locked();
  lock.unlock();
  unpark_if_any(sleeper);
}

void Pool::call_spare_if_needed(Thread& thread) noexcept {
  if (!idle.wants_work()) return;
  bool needed = has_injected();
  for (std::size_t i = 0; i < worker_count() && !needed; ++i) {
    // One that wakes later changes the counts before it can queue anything, and so sees ours.
    needed = worker(i).is_awake() && !worker(i).deque.is_empty(thread.bias);
  }
  if (needed) call_spare();
}

void Pool::retry_threads(Thread& thread) noexcept {
  {
    const std::lock_guard lock{mutex_};
    next_thread_attempt_ = 0;
  }
  call_spare_if_needed(thread);
}

Parker* Pool::call_spare_locked() noexcept {
  if (!idle.wants_work(seq_cst)) return nullptr;
  if (!sleepers_.empty()) return call(*sleepers_.front());
  try_start_thread();
  return nullptr;
}

Parker* Pool::call(Worker& sleeper) noexcept {
  sleepers_.remove(sleeper);
  --sleeper_count_;
  // In this order: a worker that has not parked yet acts as a searcher as soon as it is awake.
  idle.call_spare();
  sleeper.state.store(Worker::State::awake, seq_cst);
  return &sleeper.parker();
}

Worker* Pool::try_start_thread() noexcept {
  if (threads_.get() == 0) return nullptr;  // a late retry must not revive a pool that has drained
  if (!has_vacancy() || monotonic_now() < next_thread_attempt_) return nullptr;
  const ErrnoKeeper keeper;
  try {
    return &start_thread_locked();
  } catch (const std::exception&) {
    // Failing is slow, so pause, but only if somebody will try again for the work that comes.
    const Nanos later = monotonic_now() + between_thread_attempts;
    if (ThreadRetry::schedule(later)) next_thread_attempt_ = later;
    return nullptr;
  }
}

Worker& Pool::start_thread_locked() {
  heavy_fence_available();
  std::size_t index = 0;
  while (index < worker_count() && worker(index).state.load(relaxed) != Worker::State::vacant) {
    ++index;
  }
  if (index == worker_count()) {
    workers_[index] = std::make_unique<Worker>(*this, index);
    worker_count_.store(index + 1, release);
  }
  Worker& hired = worker(index);
  Thread& thread = reserve_thread();
  try {
    hired.os_thread = start_thread(fmt::format("{}-{}", options.name, index), [&] {
      attach_thread(thread);
      { const std::lock_guard until_counted{mutex_}; }
      hired.serve();
    });
  } catch (...) {
    return_thread(thread);
    throw;
  }
  threads_.add();
  hired.state.store(Worker::State::awake, seq_cst);
  idle.call_spare();
  return hired;
}

bool Pool::place(Thread& thread, Work& work, Worker* target, std::uint32_t companions) noexcept {
  std::unique_lock lock{mutex_, std::defer_lock};
  // Only in an elastic pool can a worker retire while we are awake.
  if (target == nullptr || is_elastic() || target->state.load(seq_cst) == Worker::State::vacant) {
    lock.lock();
    if (target == nullptr) target = try_start_thread();
    if (target == nullptr || target->state.load(relaxed) == Worker::State::vacant) return false;
  }
  Queue<Work> sent = thread.processor->deque.steal(thread.bias, Lane::spawned, companions);
  sent.push(work);
  for (Work* each = sent.front(); each != nullptr; each = each->next) each->placed = true;
  target->deque.push_all(thread.bias, Lane::placed, sent);
  // Pairs with the worker's locked look at its own deque, after it has fallen asleep.
  if (target->is_awake() && !idle.wants_work()) return true;
  if (!lock.owns_lock()) lock.lock();
  Parker* const sleeper = target->is_awake() ? call_spare_locked() : call(*target);
  lock.unlock();
  unpark_if_any(sleeper);
  return true;
}

void Pool::fall_asleep(Worker& worker, bool was_searching) noexcept {
  const std::lock_guard lock{mutex_};
  sleepers_.push_front(worker);
  ++sleeper_count_;
  worker.state.store(Worker::State::asleep, seq_cst);
  idle.become_spare(was_searching);
}

bool Pool::wake_up(Worker& worker) noexcept {
  const std::lock_guard lock{mutex_};
  if (worker.is_awake()) return true;
  sleepers_.remove(worker);
  --sleeper_count_;
  worker.state.store(Worker::State::awake, seq_cst);
  idle.leave_spare();
  return false;
}

Nanos Pool::retirement_delay() const noexcept {
  if (drainers_.load(seq_cst) != 0) return 0;
  return threads_.get() > options.core_threads ? options.keep_alive.count() : never;
}

bool Pool::try_retire(Worker& worker) noexcept {
  std::unique_lock lock{mutex_};
  if (worker.is_awake() || retirement_delay() == never || has_injected()) return false;
  // In a pool of fixed size nobody retires while anybody is awake, so place() needs no mutex.
  if (!is_elastic() && sleeper_count_ != threads_.get()) return false;
  if (!worker.try_vacate()) return false;
  sleepers_.remove(worker);
  --sleeper_count_;
  threads_.subtract();
  std::thread previous = std::exchange(last_retired_, std::move(worker.os_thread));
  lock.unlock();
  if (previous.joinable()) previous.join();
  return true;
}

bool Pool::drain(Nanos deadline) {
  std::unique_lock lock{mutex_};
  drainers_.fetch_add(1, seq_cst);
  for (Worker* sleeper = sleepers_.front(); sleeper != nullptr; sleeper = sleeper->next) {
    sleeper->parker().unpark();
  }
  lock.unlock();
  const bool drained = poll_until(
      [](void* pool) { return static_cast<Pool*>(pool)->threads_.get() == 0; }, this, deadline);
  lock.lock();
  drainers_.fetch_sub(1, relaxed);
  std::thread last = drained ? std::move(last_retired_) : std::thread{};
  lock.unlock();
  if (last.joinable()) last.join();
  return drained;
}

ThreadPool::Counters Pool::counters() const {
  ThreadPool::Counters total;
  {
    const std::lock_guard lock{mutex_};
    total.spawns = injected_jobs_;
    total.queue_depth = injected_count_.load(relaxed);
    total.threads = threads_.get();
  }
  for (std::size_t i = 0; i < worker_count(); ++i) worker(i).add_counters_to(total);
  const StackCounts stacks = stack_counts();
  total.old_stacks = stacks.old;
  total.all_stacks = stacks.mapped;
  return total;
}

}  // namespace weft::detail
