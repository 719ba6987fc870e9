// The one blocking routine. Every wait of every fiber, thread and coroutine goes through it.
#pragma once

#include <cstddef>
#include <new>
#include <span>

#include "wait/cancellation.hpp"
#include "wait/sleep.hpp"
#include "wait/source.hpp"
#include "wait/switch_point.hpp"

namespace weft::detail {

enum class Cancellable : bool { no, yes };

/// Holds a OneSource of any type.
struct SourceRoom {
  alignas(WaitNode) std::byte bytes[sizeof(WaitNode) + 2 * sizeof(void*)];
};

/// A source whose type is known only at run time.
struct Source {
  const char* name;
  bool (*attempt)(Thread&, Operation&);
  bool (*enlist)(Thread&, WaitNode&);
  void (*withdraw)(Thread&, WaitNode&) noexcept;
  // begin_wait() and end_wait() for this source alone, as a coroutine needs them.
  Outcome (*begin)(Strand&, SourceRoom&, Operation&, Cancellable);
  Outcome (*end)(Strand&, SourceRoom&) noexcept;
};

/// One source, known at compile time.
template <class S>
class OneSource {
 public:
  static constexpr bool single = true;
  /// A parent that only waits for its children does not count against its worker in placement.
  static constexpr bool long_lived = !requires { S::awaits_children; };
  /// Whether the operation may let another fiber go on, as a send does.
  static constexpr bool gives = requires { S::gives; };

  explicit OneSource(Operation& operation) noexcept : operation_{operation} {}

  const char* name() const noexcept {
    if constexpr (requires { S::name; }) {
      return S::name;
    } else {
      return operation_.source->name;
    }
  }

  [[gnu::always_inline]] Outcome attempt(Thread& thread) {
    return S::attempt(thread, operation_) ? 0 : outcome_pending;
  }

  [[gnu::always_inline]] bool enlist(Thread& thread, Waiter& waiter) {
    node_.waiter = &waiter;
    node_.operation = &operation_;
    node_.index = 0;
    enlisted_ = false;  // in case it throws
    return enlisted_ = S::enlist(thread, node_);
  }

  void withdraw_losers(Thread& thread, Outcome winner) noexcept {
    if (winner != 0 && enlisted_) S::withdraw(thread, node_);
  }

 private:
  Operation& operation_;
  bool enlisted_ = false;
  WaitNode node_;
};

/// Any number of sources, in order of preference.
class ManySources {
 public:
  static constexpr bool single = false;
  static constexpr bool long_lived = true;
  static constexpr bool gives = true;

  /// `nodes` has room for one node for each operation.
  ManySources(std::span<Operation> operations, WaitNode* nodes) noexcept
      : operations_{operations}, nodes_{nodes} {}

  const char* name() const noexcept {
    return operations_.size() == 1 ? operations_.front().source->name : "select";
  }

  Outcome attempt(Thread& thread) {
    for (std::size_t i = 0; i < operations_.size(); ++i) {
      if (operations_[i].source->attempt(thread, operations_[i])) return static_cast<Outcome>(i);
    }
    return outcome_pending;
  }

  bool enlist(Thread& thread, Waiter& waiter) {
    for (enlisted_ = 0; enlisted_ < operations_.size(); ++enlisted_) {
      WaitNode& node = nodes_[enlisted_];
      node.waiter = &waiter;
      node.operation = &operations_[enlisted_];
      node.index = static_cast<Outcome>(enlisted_);
      if (!node.operation->source->enlist(thread, node)) return false;
    }
    return true;
  }

  void withdraw_losers(Thread& thread, Outcome winner) noexcept {
    for (WaitNode& node : std::span{nodes_, enlisted_}) {
      if (node.index != winner) node.operation->source->withdraw(thread, node);
    }
  }

 private:
  std::span<Operation> operations_;
  WaitNode* nodes_;
  std::size_t enlisted_ = 0;
};

/// Makes the strand's waiter claimable. Returns false if the strand has just been cancelled.
[[gnu::always_inline]] inline bool open_waiter(Thread& thread, Strand& strand,
                                               Cancellable cancellable, bool one_source) noexcept {
  CancelScope& scope = *strand.scope;
  if (cancellable == Cancellable::no || is_shielded(thread, scope)) {
    strand.waiter.open_uncancellable(one_source);
    return true;
  }
  const Locked locked{thread.bias, scope.lock};
  if (scope.has(CancelScope::cancelled)) [[unlikely]]
    return false;
  strand.waiter.open_cancellable(&scope);
  return true;
}

/// Calls off a wait that is partly enlisted. Returns false if somebody has claimed it first.
template <class Sources>
bool retract(Thread& thread, Strand& strand, Sources& sources) noexcept {
  if (!strand.waiter.claim(outcome_retry)) return false;
  sources.withdraw_losers(thread, outcome_retry);
  return true;
}

/// An attempt by a strand that may be cancelled, or is under sim::explore.
template <class Sources>
[[gnu::noinline]] Outcome attempt_with_care(Thread& thread, Strand& strand, Sources& sources,
                                            Cancellable cancellable) {
  if (cancellable == Cancellable::no) {
    switch_point(thread);
  } else if (notice_cancellation_slowly(strand)) {
    return outcome_cancelled;
  }
  const Outcome done = sources.attempt(thread);
  if (Sources::gives && done != outcome_pending) switch_point(thread);
  return done;
}

/// The half before sleeping. On outcome_pending, the strand must sleep and then call end_wait().
template <class Sources>
[[gnu::always_inline]] inline Outcome begin_wait(Thread& thread, Strand& strand, Sources& sources,
                                                 Cancellable cancellable) {
  while (true) {
    const bool is_plain = cancellable == Cancellable::yes
                              ? !strand.scope->has(CancelScope::needs_attention)
                              : !thread.exploring;
    const Outcome done = __builtin_expect(is_plain, true)
                             ? sources.attempt(thread)
                             : attempt_with_care(thread, strand, sources, cancellable);
    if (done != outcome_pending) return done;
    strand.waiter.waits_for.store(sources.name(), relaxed);
    if (!open_waiter(thread, strand, cancellable, Sources::single)) continue;
    try {
      if (sources.enlist(thread, strand.waiter)) [[likely]]
        return outcome_pending;
    } catch (...) {
      if (retract(thread, strand, sources)) throw;
      return outcome_pending;
    }
    if (!retract(thread, strand, sources)) return outcome_pending;
  }
}

/// The half after sleeping. On outcome_retry, begin again: that also reports a cancellation.
template <class Sources>
[[gnu::always_inline]] inline Outcome end_wait(Strand& strand, Sources& sources) noexcept {
  announce_acquire(&strand.waiter);
  const Outcome outcome = strand.waiter.outcome();
  sources.withdraw_losers(*strand.thread, outcome);
  return outcome == outcome_cancelled ? outcome_retry : outcome;
}

/// Returns the index of the one operation that took effect, or outcome_cancelled if none did. The
/// caller may be on another thread afterwards.
template <class Sources>
[[gnu::always_inline]] inline Outcome wait(Thread& first, Strand& strand, Sources& sources,
                                           Cancellable cancellable) {
  for (Thread* thread = &first;; thread = strand.thread) {
    Outcome outcome = begin_wait(*thread, strand, sources, cancellable);
    if (outcome != outcome_pending) return outcome;
    sleep(*thread, strand, Sources::long_lived);
    outcome = end_wait(strand, sources);
    if (outcome != outcome_retry) [[likely]]
      return outcome;
  }
}

/// The same, for a caller that does not have the strand's thread at hand.
template <class Sources>
[[gnu::always_inline]] inline Outcome wait(Strand& strand, Sources& sources,
                                           Cancellable cancellable) {
  return wait(*strand.thread, strand, sources, cancellable);
}

/// Waits for one operation. Returns false if the caller was cancelled instead.
template <class S>
[[gnu::always_inline]] inline bool wait_for(Thread& thread, Operation& operation,
                                            Cancellable cancellable = Cancellable::yes) {
  OneSource<S> source{operation};
  return wait(thread, *thread.strand, source, cancellable) == 0;
}

template <class S>
Outcome begin_wait_in(Strand& strand, SourceRoom& room, Operation& operation,
                      Cancellable cancellable) {
  static_assert(sizeof(OneSource<S>) <= sizeof room);
  return begin_wait(*strand.thread, strand, *new (&room) OneSource<S>{operation}, cancellable);
}

template <class S>
Outcome end_wait_in(Strand& strand, SourceRoom& room) noexcept {
  return end_wait(strand, *std::launder(reinterpret_cast<OneSource<S>*>(&room)));
}

template <class S>
inline constexpr Source source_of{S::name,     S::attempt,       S::enlist,
                                  S::withdraw, begin_wait_in<S>, end_wait_in<S>};

}  // namespace weft::detail
