// A call does its own system calls, in attempt(). An edge only has the waiters attempt again, so a
// cancelled or losing call has taken nothing.
#include "io/watch.hpp"

#include <cerrno>
#include <new>
#include <stdexcept>
#include <utility>

#include "context/sanitizer.hpp"
#include "fiber/prefetch.hpp"
#include "io/reactor.hpp"
#include "time/timers.hpp"

namespace weft::detail {
namespace {

constexpr std::uint32_t failure_events = EPOLLERR | EPOLLHUP;
constexpr std::uint32_t irregular_events = EPOLLRDHUP | EPOLLPRI;
constexpr std::array<std::uint32_t, 2> events_of_side{EPOLLIN | irregular_events, EPOLLOUT};

// A descriptor that is always ready would never let the worker's other fibers run.
constexpr std::uint16_t longest_streak = 64;

constexpr std::uint8_t eager_reads_after_leftovers = 64;

// A node's scratch holds the timer of a call that pauses, or else its Place.
template <class T>
T& scratch_of(WaitNode& node) noexcept {
  static_assert(sizeof(T) <= sizeof(node.scratch));
  return *std::launder(reinterpret_cast<T*>(node.scratch));
}

struct Place {
  List<WaitNode>* list;
  Reactor* host;  // if it is a guest
};

void line_up(WaitNode& node, List<WaitNode>& list, Reactor* host) noexcept {
  new (node.scratch) Place{&list, host};
  list.push_back(node);
  if (host != nullptr) host->add_guest();
}

bool retry(WaitNode& node, WakeList& woken) noexcept {
  if (!node.waiter->claim(outcome_retry)) return false;
  woken.add(*node.waiter);
  return true;
}

void start_pause(Thread& thread, WaitNode& node, Nanos pause) {
  const auto end = [](Thread&, void* target, WakeList& woken) noexcept {
    retry(*static_cast<WaitNode*>(target), woken);
  };
  Timer& timer = *new (node.scratch) Timer{end, &node, nullptr, Timer::not_queued};
  const bool travels = node.waiter->sleep == Waiter::Sleep::travels;
  start_timer(thread, timer, now_on(thread) + pause,
              travels ? FiredBy::any_thread : FiredBy::this_thread);
}

/// The reactor whose thread would run `waiter` next, if there is one.
Reactor& reactor_for(Thread& thread, const Waiter& waiter) {
  if (waiter.sleep != Waiter::Sleep::travels) return Reactor::of(thread);
  if (thread.simulator != nullptr) {
    throw std::logic_error{
        "weft: virtual time cannot wait for a real descriptor; under sim::run, put a Channel in "
        "its place"};
  }
  const Dispatcher* const pool = DispatchAccess::pool_of(*waiter.work->dispatcher);
  const bool at_home = thread.processor != nullptr && thread.processor->pool == pool;
  return at_home ? Reactor::of(thread) : Reactor::background();
}

}  // namespace

[[gnu::noinline]] std::error_code last_error() noexcept { return {errno, std::system_category()}; }

Step failed_step(Call& call) noexcept {
  const int error = last_error().value();
  if (error == EAGAIN) return {.blocked = true};
  if (error == EINTR) return {};
  call.error = error;
  return {.finished = true};
}

void Watch::Side::wake_all(WakeList& woken) const noexcept {
  for (WaitNode* node = waiters.front(); node != nullptr; node = node->next) retry(*node, woken);
}

// A select may not come back for its turn, so it is only told that the stream was free.
void Watch::Side::pass_turn(WakeList& woken) noexcept {
  taken = false;
  for (WaitNode* node = queue.front(); node != nullptr && !taken; node = node->next) {
    Call& next = call_of(*node->operation);
    if (retry(*node, woken) && next.will_wait) taken = next.has_turn = true;
  }
}

void Watch::begin_generation(WakeList& woken) noexcept {
  generation_.add();
  streak_ = eager_reads_ = 0;
  owned_ = cut_short_ = irregular_ = false;
  for (Side& side : sides_) {
    unsubscribe(side);
    side.wake_all(woken);
    do {
      side.pass_turn(woken);
    } while (side.taken);
  }
}

Handle Watch::adopt(Thread& thread, int fd) noexcept {
  WakeList woken{thread};
  const Locked locked{thread.bias, lock_};
  begin_generation(woken);
  owned_ = true;
  return current(fd);
}

bool Watch::disown(Thread& thread, Handle handle) noexcept {
  if (!is_current(handle)) return false;
  WakeList woken{thread};
  lock_.lock(thread.bias);
  const bool first = is_current(handle);
  if (first) begin_generation(woken);
  for (Backoff backoff; first && users_ != 0;) {
    lock_.unlock(thread.bias);
    backoff.pause();
    lock_.lock(thread.bias);
  }
  lock_.unlock(thread.bias);
  announce_acquire(this);
  return first;
}

bool Watch::try_use(Thread& thread, Handle handle) noexcept {
  const Locked locked{thread.bias, lock_};
  if (!is_current(handle)) return false;
  ++users_;
  return true;
}

void Watch::end_use(Thread& thread) noexcept {
  announce_release(this);
  const Locked locked{thread.bias, lock_};
  --users_;
}

Watch::Use Watch::begin_step(Thread& thread, Call& call) noexcept {
  if (!call.finished && call.handle.fd < 0) call.fail(EBADF);
  if (call.finished) return {};
  Watch& watch = of(call.handle.fd);
  const Locked locked{thread.bias, watch.lock_};
  if (!watch.admits(thread, call)) return {};
  ++watch.users_;
  return {&watch, watch.side_of(call).edges.get()};
}

bool Watch::turns_away(Call& call) const noexcept {
  if (!is_current(call.handle)) {
    call.fail(EBADF);
  } else if (call.kind->on_stream && cut_short_) {
    call.fail(encode(IoError::transfer_cut_short));
  }
  return call.finished;
}

[[gnu::always_inline]] inline bool Watch::admits(Thread& thread, Call& call) noexcept {
  if (turns_away(call)) return false;
  const CallKind& kind = *call.kind;
  Side& side = side_of(call);
  if (kind.on_stream && !call.has_turn) {
    if (side.taken) return false;
    side.taken = call.has_turn = true;
  }
  if (call.will_wait) {
    if (call.trusts_edges && awaits_edge(thread, side)) return false;
    streak_ += kind.weight;
    if (streak_ > longest_streak && !thread.strand->is_thread()) {
      streak_ = 0;
      call.pause = 1;
      return false;
    }
  }
  return true;
}

// Whether a read should wait without asking the kernel, which would only say EAGAIN.
[[gnu::always_inline]] inline bool Watch::awaits_edge(Thread& thread, Side& side) noexcept {
  if (thread.reactor == nullptr || side.reactor.get() != thread.reactor) return false;
  if (!side.may_be_ready()) return true;
  const std::uint32_t edges = side.edges.get();
  const bool expects_reply = wrote_last_ && edges == edges_at_last_read_ && !irregular_;
  // Nobody settles a stuck worker's doubts, so only its pinned fibers may depend on them.
  if (!expects_reply || thread.strand->waiter.sleep != Waiter::Sleep::stays) return false;
  if (eager_reads_ != 0) {
    --eager_reads_;
    return false;
  }
  if (!thread.reactor->doubts.add(*this, fd_, edges)) return false;
  side.exhausted_at = edges;
  return true;
}

void Watch::end_step(Thread& thread, Call& call, std::uint32_t edges, Step step) noexcept {
  call.finished = step.finished;
  call.pause = step.pause;
  announce_release(this);
  WakeList woken{thread};
  const Locked locked{thread.bias, lock_};
  --users_;
  if (!is_current(call.handle)) return;
  Side& side = side_of(call);
  // An edge that came during the system call still counts. So does an earlier one that brought both
  // data and the end of the stream, since a read that takes the data does not report the end.
  const bool exhausted = step.blocked || (step.ran_short && call.trusts_edges && !irregular_);
  side.exhausted_at = exhausted ? edges : side.edges.get() - 1;
  wrote_last_ = call.kind->direction == Direction::out;
  if (!wrote_last_) edges_at_last_read_ = edges;
  if (call.has_turn && (call.finished || !call.will_wait)) {
    call.has_turn = false;
    side.pass_turn(woken);
  }
}

void Watch::abandon(Thread& thread, Call& call) noexcept {
  WakeList woken{thread};
  const Locked locked{thread.bias, lock_};
  if (!is_current(call.handle)) return;
  side_of(call).pass_turn(woken);
  if (call.done == 0) return;
  cut_short_ = true;
  for (const Side& side : sides_) side.wake_all(woken);
}

bool Watch::enlist(Thread& thread, WaitNode& node) {
  Call& call = call_of(*node.operation);
  if (call.pause == 0) return of(call.handle.fd).add_waiter(thread, node, call);
  start_pause(thread, node, call.pause);
  return true;
}

[[gnu::always_inline]] inline bool Watch::add_waiter(Thread& thread, WaitNode& node, Call& call) {
  Reactor* target = &reactor_for(thread, *node.waiter);
  const Locked locked{thread.bias, lock_};
  Side& side = side_of(call);
  if (turns_away(call)) return false;
  if (call.kind->on_stream && side.taken && !call.has_turn) {
    line_up(node, side.queue, nullptr);
    return true;
  }
  // A call whose turn has come only now has yet to take it.
  if (side.may_be_ready() || (call.kind->on_stream && call.will_wait && !call.has_turn))
    return false;

  // A side has one subscription, so waiters on different threads have to agree on a reactor.
  Reactor* const present = side.reactor.get();
  if (present != nullptr && present != target && !side.waiters.empty()) {
    const bool stays = present->takes_guests() && target != &Reactor::background();
    target = stays ? present : &Reactor::background();
  }
  fd_ = call.handle.fd;
  if (const int error = target == present ? 0 : move(thread, side, *target); error != 0) {
    call.fail(error);
    return false;
  }
  const bool at_home = target == thread.reactor && node.waiter->sleep != Waiter::Sleep::travels;
  line_up(node, side.waiters, !at_home && target->takes_guests() ? target : nullptr);
  streak_ = 0;
  return true;
}

void Watch::withdraw(Thread& thread, WaitNode& node) noexcept {
  Call& call = call_of(*node.operation);
  if (std::exchange(call.pause, 0) != 0) return stop_timer(thread, scratch_of<Timer>(node));
  const Place place = scratch_of<Place>(node);
  if (place.host != nullptr) place.host->remove_guest();
  Watch& watch = of(call.handle.fd);
  watch.prefetch();
  if (thread.processor != nullptr) prefetch_next_fiber(*thread.processor);
  const Locked locked{thread.bias, watch.lock_};
  Side& side = watch.side_of(call);
  place.list->remove(node);
  // Nobody will tell us when a borrowed descriptor is closed.
  if (!watch.owned_ && side.waiters.empty()) watch.unsubscribe(side);
}

void Watch::notify(Thread& thread, std::uint32_t events) noexcept {
  WakeList woken{thread};
  const Locked locked{thread.bias, lock_};
  irregular_ |= (events & (irregular_events | failure_events)) != 0;
  for (std::size_t i = 0; i < sides_.size(); ++i) {
    if ((events & (events_of_side[i] | failure_events)) == 0) continue;
    sides_[i].edges.add();
    sides_[i].wake_all(woken);
  }
}

void Watch::notify_of_leftovers(Thread& thread) noexcept {
  notify(thread, EPOLLIN);
  const Locked locked{thread.bias, lock_};
  eager_reads_ = eager_reads_after_leftovers;
}

std::uint32_t Watch::events_at(const Reactor& reactor) const noexcept {
  std::uint32_t events = 0;
  for (std::size_t i = 0; i < sides_.size(); ++i) {
    if (sides_[i].reactor.get() == &reactor) events |= events_of_side[i];
  }
  return events;
}

// A new subscription reports what is ready already, so no edge is lost on the way.
int Watch::move(Thread& thread, Side& side, Reactor& target) noexcept {
  const bool is_subscribed = events_at(target) != 0;
  Reactor* const previous = side.reactor.get();
  side.reactor.set(&target);  // first, so that evict_all() cannot miss it
  const int error = target.subscribe(thread, fd_, events_at(target), *this, is_subscribed);
  if (error != 0) {
    side.reactor.set(previous);
    target.narrow(fd_, events_at(target), *this);
  } else if (previous != nullptr) {
    previous->narrow(fd_, events_at(*previous), *this);
  }
  return error;
}

// Closing the descriptor would not do: epoll keeps it for as long as a duplicate is open.
void Watch::unsubscribe(Side& side) noexcept {
  Reactor* const reactor = side.reactor.get();
  if (reactor == nullptr) return;
  side.reactor.set(nullptr);
  reactor->narrow(fd_, events_at(*reactor), *this);
}

}  // namespace weft::detail
