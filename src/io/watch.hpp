// What weft knows about one descriptor number, and the source that calls on it wait at.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <new>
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
  static Watch& of(int fd) noexcept {
    const std::size_t segment = segment_of(fd);
    const std::size_t lowest_fd = size_of_segment(segment) - first_segment_size;
    return segments[segment].load(acquire)[static_cast<std::size_t>(fd) - lowest_fd];
  }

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

  // The source, in watch_source.hpp.
  template <class Kind>
  static bool attempt(Thread&, Operation&) noexcept;
  template <class Kind>
  static bool enlist(Thread&, WaitNode&);
  template <class Kind>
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
  enum class ReadAhead : bool { no, yes };
  /// To read ahead is to make a waiting stream read before waking its caller. Returns how many
  /// bytes that took. Only a thread's own strand may, since a fiber's attempt might pause.
  std::size_t notify(Thread&, std::uint32_t events, ReadAhead) noexcept;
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
    WaitNode* claim_lone_reader(WakeList&) const noexcept;
    void pass_turn(WakeList&) noexcept;

    // A claimed node stays in its list until it is withdrawn.
    List<WaitNode> waiters;     // for an edge
    List<WaitNode> queue;       // for their turn
    Counter<Reactor*> reactor;  // where its edges arrive
    Counter<std::uint32_t> edges;
    std::uint32_t exhausted_at;  // `edges` before the last call that left nothing to do
    bool taken;                  // a call on a stream has its turn
  };

  struct Place {
    Watch* watch;
    List<WaitNode>* list;
    Reactor* host = nullptr;  // if it is a guest
    bool allows_read_ahead = false;
  };

  // A node's scratch holds the timer of a call that pauses, or else its Place.
  template <class T>
  static T& scratch_of(WaitNode& node) noexcept {
    static_assert(sizeof(T) <= sizeof(node.scratch));
    return *std::launder(reinterpret_cast<T*>(node.scratch));
  }
  static void start_pause(Thread&, WaitNode&, Nanos pause);
  static void stop_pause(Thread&, WaitNode&) noexcept;
  static Reactor& reactor_for_traveller(Thread&, const Waiter&);

  // Each segment of the table is twice as large as the one before, and its pages are touched only
  // when used.
  static constexpr std::size_t first_segment_size = 256;
  static constexpr std::size_t size_of_segment(std::size_t segment) noexcept {
    return first_segment_size << segment;
  }
  static constexpr std::size_t segment_of(int fd) noexcept {
    return std::bit_width(static_cast<std::size_t>(fd) / first_segment_size + 1) - 1;
  }
  static void for_each(auto visit) noexcept;

  Side& side(Direction direction) noexcept { return sides_[static_cast<std::size_t>(direction)]; }
  template <class Kind>
  void end_step(Thread&, Call&, std::uint32_t edges, Step) noexcept;

  // The lock is held for these.
  bool turns_away(Call&, bool on_stream) const noexcept;
  template <class Kind>
  bool admits(Thread&, Call&) noexcept;
  bool awaits_edge(Thread&) noexcept;
  bool agree_on_reactor(Thread&, Side&, Call&, Reactor& nearest) noexcept;
  static void line_up(WaitNode&, Place) noexcept;
  std::uint32_t events_at(const Reactor&) const noexcept;
  int move(Thread&, Side&, Reactor& target) noexcept;
  void unsubscribe(Side&) noexcept;
  void begin_generation(WakeList&) noexcept;

  // Whoever first needs a segment sets it. The release pairs with the acquire of other users.
  static inline std::array<std::atomic<Watch*>, 24> segments;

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
  // Neighbouring numbers belong to different workers, whose processors prefetch past a watch's end.
  // An odd number of lines in all spreads the watches over every cache set.
  [[maybe_unused]] alignas(cache_line) std::array<std::byte, 3 * cache_line> gap_;
};

/// errno. It is not inlined, so that errno's address reaches no frame that may change threads.
std::error_code last_error() noexcept;

/// The step of a system call that has just failed with errno.
Step failed_step(Call&) noexcept;

}  // namespace weft::detail
