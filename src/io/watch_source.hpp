// A Watch as a source: the path that every call takes. It runs in caches that the last system call
// has emptied, so it is inlined, and knows its kind of call (see call_kind.hpp) at compile time.
//
// All system calls are made in attempt(): by the caller, or by a worker that has claimed it and
// reads ahead. So a call that finishes has won its wait, and one that loses keeps no result.
#pragma once

#include <cstdint>
#include <new>

#include "fiber/prefetch.hpp"
#include "io/reactor.hpp"
#include "io/watch.hpp"

namespace weft::detail {

template <class Kind>
inline constexpr std::uint8_t weight_of = 1;
template <class Kind>
requires requires { Kind::weight; }
inline constexpr std::uint8_t weight_of<Kind> = Kind::weight;

/// Fibers that take turns on one thread may share a buffer, if each uses what it has read before it
/// waits again. So only a buffer in the caller's own stack is filled while the caller is suspended.
template <class Kind>
bool allows_read_ahead(const Strand& caller, const Call& call) noexcept {
  if constexpr (requires { Kind::destination; }) {
    return call.has_turn && is_on_stack_of(caller, Kind::destination(call));
  } else {
    return false;
  }
}

template <class Kind>
[[gnu::always_inline]] inline bool Watch::attempt(Thread& thread, Operation& operation) noexcept {
  Call& call = call_of(operation);
  if (call.finished) [[unlikely]]
    return true;
  if (call.handle.fd < 0) [[unlikely]] {
    call.fail(EBADF);
    return true;
  }
  Watch& watch = of(call.handle.fd);
  std::uint32_t edges = 0;
  {
    const Locked locked{thread.bias, watch.lock_};
    if (!watch.admits<Kind>(thread, call)) return call.finished;
    ++watch.users_;
    edges = watch.side(Kind::direction).edges.get();
  }
  // A write is long enough to hide the misses of the fiber that will run when this one waits.
  if (Kind::direction == Direction::out && thread.processor != nullptr) {
    prefetch_next_fiber(*thread.processor);
  }
  const Step step = Kind::step(call);
  watch.end_step<Kind>(thread, call, edges, step);
  return step.finished;
}

[[gnu::always_inline]] inline bool Watch::turns_away(Call& call, bool on_stream) const noexcept {
  if (is_current(call.handle) && !(on_stream && cut_short_)) [[likely]]
    return false;
  call.fail(is_current(call.handle) ? encode(IoError::transfer_cut_short) : EBADF);
  return true;
}

template <class Kind>
[[gnu::always_inline]] inline bool Watch::admits(Thread& thread, Call& call) noexcept {
  // A descriptor that is always ready would never let the worker's other fibers run.
  constexpr std::uint16_t longest_streak = 64;

  if (turns_away(call, Kind::on_stream)) return false;
  Side& own = side(Kind::direction);
  if (Kind::on_stream && !call.has_turn) {
    if (own.taken) [[unlikely]]
      return false;
    own.taken = call.has_turn = true;
  }
  if (!call.will_wait) [[unlikely]]
    return true;
  if (Kind::direction == Direction::in && call.trusts_edges && awaits_edge(thread)) return false;
  streak_ += weight_of<Kind>;
  if (streak_ <= longest_streak || thread.strand->is_thread()) [[likely]]
    return true;
  streak_ = 0;
  call.pause = 1;
  return false;
}

// Whether a read should wait without asking the kernel, which would only say EAGAIN.
[[gnu::always_inline]] inline bool Watch::awaits_edge(Thread& thread) noexcept {
  Side& in = side(Direction::in);
  if (thread.reactor == nullptr || in.reactor.get() != thread.reactor) [[unlikely]]
    return false;
  if (!in.may_be_ready()) return true;
  const std::uint32_t edges = in.edges.get();
  const bool expects_reply = edges == edges_at_last_read_ && wrote_last_ && !irregular_;
  // A plain thread would settle its doubt at once, at more than the cost of the read.
  if (!expects_reply || thread.processor == nullptr || thread.strand->is_thread()) return false;
  if (eager_reads_ != 0) [[unlikely]] {
    --eager_reads_;
    return false;
  }
  if (!thread.reactor->doubts.add(*this, fd_, edges)) [[unlikely]]
    return false;
  in.exhausted_at = edges;
  return true;
}

template <class Kind>
[[gnu::always_inline]] inline void Watch::end_step(Thread& thread, Call& call, std::uint32_t edges,
                                                   Step step) noexcept {
  call.finished = step.finished;
  call.pause = step.pause;
  WakeList woken{thread};
  const Locked locked{thread.bias, lock_};
  --users_;
  if (!is_current(call.handle)) [[unlikely]]
    return;
  Side& own = side(Kind::direction);
  // An edge that came during the system call still counts. So does an earlier one that brought both
  // data and the end of the stream, since a read that takes the data does not report the end.
  const bool exhausted = step.blocked || (step.ran_short && call.trusts_edges && !irregular_);
  own.exhausted_at = exhausted ? edges : own.edges.get() - 1;
  wrote_last_ = Kind::direction == Direction::out;
  if (Kind::direction == Direction::in) edges_at_last_read_ = edges;
  if (Kind::on_stream && (step.finished || !call.will_wait)) [[likely]] {
    call.has_turn = own.taken = false;
    if (!own.queue.empty()) [[unlikely]]
      own.pass_turn(woken);
  }
}

template <class Kind>
[[gnu::always_inline]] inline bool Watch::enlist(Thread& thread, WaitNode& node) {
  Call& call = call_of(*node.operation);
  if (call.pause != 0) [[unlikely]] {
    start_pause(thread, node, call.pause);
    return true;
  }
  const bool stays = node.waiter->sleep != Waiter::Sleep::travels;
  Reactor& nearest = stays ? Reactor::of(thread) : reactor_for_traveller(thread, *node.waiter);
  Watch& watch = of(call.handle.fd);
  Side& own = watch.side(Kind::direction);
  const Locked locked{thread.bias, watch.lock_};
  if (watch.turns_away(call, Kind::on_stream)) return false;
  if (Kind::on_stream && !call.has_turn) [[unlikely]] {
    if (own.taken) {
      line_up(node, {&watch, &own.queue});
      return true;
    }
    if (call.will_wait) return false;  // its turn has come only now, and it has yet to take it
  }
  if (own.may_be_ready()) [[unlikely]]
    return false;
  if (own.reactor.get() != &nearest) [[unlikely]] {
    if (!watch.agree_on_reactor(thread, own, call, nearest)) return false;
  }
  Reactor* const reactor = own.reactor.get();
  const bool at_home = stays && reactor == &nearest;
  Reactor* const host = !at_home && reactor->takes_guests() ? reactor : nullptr;
  line_up(node, {&watch, &own.waiters, host, allows_read_ahead<Kind>(*thread.strand, call)});
  watch.streak_ = 0;
  return true;
}

[[gnu::always_inline]] inline void Watch::line_up(WaitNode& node, Place place) noexcept {
  new (node.scratch) Place{place};
  place.list->push_back(node);
  if (place.host != nullptr) [[unlikely]]
    place.host->add_guest();
}

template <class Kind>
[[gnu::always_inline]] inline void Watch::withdraw(Thread& thread, WaitNode& node) noexcept {
  Call& call = call_of(*node.operation);
  if (call.pause != 0) [[unlikely]] {
    call.pause = 0;
    return stop_pause(thread, node);
  }
  const Place place = scratch_of<Place>(node);
  if (place.host != nullptr) [[unlikely]]
    place.host->remove_guest();
  Watch& watch = *place.watch;
  const Locked locked{thread.bias, watch.lock_};
  place.list->remove(node);
  // Nobody will tell us when a borrowed descriptor is closed.
  if (Side& own = watch.side(Kind::direction); !watch.owned_ && own.waiters.empty()) [[unlikely]]
    watch.unsubscribe(own);
}

}  // namespace weft::detail
