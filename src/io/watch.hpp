// What weft knows about one descriptor number, and the source that calls on it wait at.
#pragma once

#include <array>
#include <cstdint>
#include <weft/io/call.hpp>

#include "base/counter.hpp"
#include "wait/wait.hpp"

namespace weft::detail {

class Reactor;

enum class Direction : std::uint8_t { in, out };

/// What one system call came to.
struct Step {
  bool finished = false;   // the call has its result, or its error
  bool blocked = false;    // the kernel had nothing, and will send an edge when it has
  bool ran_short = false;  // it had less than was asked for
  Nanos pause = 0;         // no edge will come, so try again after this long
};

/// A kind of call, as a source. See call_kind.hpp.
struct CallKind : Source {
  bool (*wait)(Call&);
  const char* action;
  Direction direction;
  bool on_stream;
  std::uint8_t weight;
};

inline Call& call_of(const Operation& operation) noexcept {
  return *static_cast<Call*>(operation.object);
}

/// There is one for each descriptor number, and it is never freed, so a late event is harmless. All
/// zero bytes are a number that no Descriptor owns.
class alignas(cache_line) Watch {
 public:
  /// Null if `fd` is not open, or memory has run out; errno says which.
  static Watch* find_or_make(int fd) noexcept;
  /// For a number that has one.
  static Watch& of(int fd) noexcept;

  /// A Descriptor takes the number over.
  Handle adopt(Thread&, int fd) noexcept;
  /// Fails all calls with `handle`, and returns once no system call uses the number. Returns false
  /// if that had been done before.
  bool disown(Thread&, Handle handle) noexcept;
  Handle current(int fd) const noexcept { return {fd, generation_.get()}; }
  bool is_current(Handle handle) const noexcept { return handle.generation == generation_.get(); }

  /// If this succeeds, the number stays open until end_use(). Do not wait in between.
  bool try_use(Thread&, Handle) noexcept;
  void end_use(Thread&) noexcept;

  struct Use {
    Watch* watch = nullptr;  // null if the call has finished, or has to wait
    std::uint32_t edges = 0;
  };

  // The source. Its attempt is a system call between the first two.
  static Use begin_step(Thread&, Call&) noexcept;
  void end_step(Thread&, Call&, std::uint32_t edges, Step) noexcept;
  static bool enlist(Thread&, WaitNode&);
  static void withdraw(Thread&, WaitNode&) noexcept;
  /// `call` has its turn, and will not finish.
  void abandon(Thread&, Call& call) noexcept;

  // For reactors.
  // These two take no lock. They let the cache misses of many watches overlap.
  void prefetch() const noexcept {
    __builtin_prefetch(this, 1);
    __builtin_prefetch(&sides_.back(), 1);
  }
  void prefetch_reader() const noexcept { __builtin_prefetch(sides_.front().waiters.peek_front()); }
  void notify(Thread&, std::uint32_t events) noexcept;
  /// A read that was put off would have found something.
  void notify_of_leftovers(Thread&) noexcept;
  std::uint32_t read_edges() const noexcept { return sides_.front().edges.get(); }
  /// Has the waiters of a closed reactor enlist again.
  static void evict_all(Thread&, Reactor&) noexcept;
  static void forget_all_reactors() noexcept;

 private:
  struct Side {
    bool may_be_ready() const noexcept { return edges.get() != exhausted_at; }
    void wake_all(WakeList&) const noexcept;
    void pass_turn(WakeList&) noexcept;

    // A woken node stays in its list until it withdraws.
    List<WaitNode> waiters;     // for an edge
    List<WaitNode> queue;       // for their turn
    Counter<Reactor*> reactor;  // where its edges arrive
    Counter<std::uint32_t> edges;
    std::uint32_t exhausted_at;  // `edges` before the last call that left nothing to do
    bool taken;                  // a call on a stream has its turn
  };

  Side& side_of(const Call& call) noexcept {
    return sides_[static_cast<std::size_t>(call.kind->direction)];
  }
  bool add_waiter(Thread&, WaitNode&, Call&);

  // The lock is held for these.
  bool turns_away(Call&) const noexcept;
  bool admits(Thread&, Call&) noexcept;
  bool awaits_edge(Thread&, Side&) noexcept;
  std::uint32_t events_at(const Reactor&) const noexcept;
  int move(Thread&, Side&, Reactor& target) noexcept;
  void unsubscribe(Side&) noexcept;
  void begin_generation(WakeList&) noexcept;

  BiasedLock lock_;  // guards all writes
  Counter<std::uint32_t> generation_;
  int fd_;
  std::uint32_t users_;  // system calls in progress
  std::uint32_t edges_at_last_read_;
  std::uint16_t streak_;      // the weight of the steps since anybody had to wait
  std::uint8_t eager_reads_;  // how many more must not be put off, after a wrong guess
  bool wrote_last_;
  bool owned_;
  bool cut_short_;
  bool irregular_;  // an end, an error or urgent data has come: short reads prove nothing
  std::array<Side, 2> sides_;
};

/// errno. It is not inlined, so that errno's address reaches no frame that may change threads.
std::error_code last_error() noexcept;

/// The step of a system call that has just failed with errno.
Step failed_step(Call&) noexcept;

}  // namespace weft::detail
