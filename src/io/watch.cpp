#include "io/watch.hpp"

#include <cerrno>
#include <new>
#include <stdexcept>

#include "io/reactor.hpp"
#include "time/timers.hpp"

namespace weft::detail {
namespace {

constexpr std::uint32_t failure_events = EPOLLERR | EPOLLHUP;
constexpr std::uint32_t irregular_events = EPOLLRDHUP | EPOLLPRI;
constexpr std::array<std::uint32_t, 2> events_of_side{EPOLLIN | irregular_events, EPOLLOUT};

constexpr std::uint8_t eager_reads_after_leftovers = 64;

bool retry(WaitNode& node, WakeList& woken) noexcept {
  if (!node.waiter->claim(outcome_retry)) return false;
  woken.add(*node.waiter);
  return true;
}

/// Makes the attempt of a waiter that the caller has claimed, and returns how many bytes that read.
std::size_t read_for(Thread& thread, WaitNode& node) noexcept {
  Call& call = call_of(*node.operation);
  const std::size_t before = call.done;
  if (call.kind->attempt(thread, *node.operation)) {
    call.kind->withdraw(thread, node);
  } else {
    node.waiter->change_to_retry();
  }
  return call.done - before;
}

}  // namespace

void Watch::start_pause(Thread& thread, WaitNode& node, Nanos pause) {
  const auto end = [](Thread&, void* target, WakeList& woken) noexcept {
    retry(*static_cast<WaitNode*>(target), woken);
  };
  Timer& timer = *new (node.scratch) Timer{end, &node, nullptr, Timer::not_queued};
  const bool travels = node.waiter->sleep == Waiter::Sleep::travels;
  start_timer(thread, timer, now_on(thread) + pause,
              travels ? FiredBy::any_thread : FiredBy::this_thread);
}

void Watch::stop_pause(Thread& thread, WaitNode& node) noexcept {
  stop_timer(thread, scratch_of<Timer>(node));
}

// That of the thread which would run `waiter` next, if there is one.
Reactor& Watch::reactor_for_traveller(Thread& thread, const Waiter& waiter) {
  if (thread.simulator != nullptr) {
    throw std::logic_error{
        "weft: virtual time cannot wait for a real descriptor; under sim::run, put a Channel in "
        "its place"};
  }
  const Dispatcher* const pool = DispatchAccess::pool_of(*waiter.work->dispatcher);
  const bool at_home = thread.processor != nullptr && thread.processor->pool == pool;
  return at_home ? Reactor::of(thread) : Reactor::background();
}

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

// It is claimed as the winner, so that no cancellation can take a finished read's result away.
WaitNode* Watch::Side::claim_lone_reader(WakeList& woken) const noexcept {
  WaitNode* const node = waiters.front();
  const bool is_alone = node != nullptr && node->next == nullptr && queue.empty();
  if (!is_alone || !scratch_of<Place>(*node).allows_read_ahead || !node->claim()) return nullptr;
  woken.add(*node->waiter);
  return node;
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
  return first;
}

bool Watch::try_use(Thread& thread, Handle handle) noexcept {
  const Locked locked{thread.bias, lock_};
  if (!is_current(handle)) return false;
  ++users_;
  return true;
}

void Watch::end_use(Thread& thread) noexcept {
  const Locked locked{thread.bias, lock_};
  --users_;
}

void Watch::abandon(Thread& thread, Call& call) noexcept {
  WakeList woken{thread};
  const Locked locked{thread.bias, lock_};
  if (!is_current(call.handle)) return;
  side(call.kind->direction).pass_turn(woken);
  if (call.done == 0) return;
  cut_short_ = true;
  for (const Side& side : sides_) side.wake_all(woken);
}

// A side has one subscription, so waiters on different threads have to agree on a reactor.
bool Watch::agree_on_reactor(Thread& thread, Side& side, Call& call, Reactor& nearest) noexcept {
  Reactor* const present = side.reactor.get();
  Reactor* target = &nearest;
  if (present != nullptr && !side.waiters.empty()) {
    const bool stays = present->takes_guests() && target != &Reactor::background();
    target = stays ? present : &Reactor::background();
  }
  fd_ = call.handle.fd;
  const int error = target == present ? 0 : move(thread, side, *target);
  if (error != 0) call.fail(error);
  return error == 0;
}

std::size_t Watch::notify(Thread& thread, std::uint32_t events, ReadAhead read_ahead) noexcept {
  WakeList woken{thread};
  WaitNode* reader = nullptr;
  {
    const Locked locked{thread.bias, lock_};
    irregular_ |= (events & (irregular_events | failure_events)) != 0;
    if (read_ahead == ReadAhead::yes && (events & EPOLLIN) != 0) {
      reader = side(Direction::in).claim_lone_reader(woken);
    }
    for (std::size_t i = 0; i < sides_.size(); ++i) {
      if ((events & (events_of_side[i] | failure_events)) == 0) continue;
      sides_[i].edges.add();
      sides_[i].wake_all(woken);
    }
  }
  return reader != nullptr ? read_for(thread, *reader) : 0;
}

void Watch::notify_of_leftovers(Thread& thread) noexcept {
  notify(thread, EPOLLIN, ReadAhead::no);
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
