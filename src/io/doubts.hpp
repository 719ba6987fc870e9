// Reads that were not tried, because they would almost surely have found nothing.
//
// A read that fills its buffer does not tell whether more is there, and edge-triggered epoll will
// not say so again. In a conversation the next read comes right after a write, before any reply,
// and would cost an EAGAIN. So it waits at once. Usually the reply's edge ends the doubt; if not,
// the worker asks about all such sockets in one system call.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/clock.hpp"
#include "base/counter.hpp"

namespace weft::detail {

class Thread;
class Watch;

/// Only one thread uses it, except for stand_in().
class Doubts {
 public:
  bool empty() const noexcept { return oldest_ == end_; }

  /// `edges` is how many the watch has had. Returns false if there is no room.
  bool add(Watch& watch, int fd, std::uint32_t edges) noexcept {
    if (end_ - oldest_ == ring_.size()) return false;
    Doubt& doubt = ring_[end_++ % ring_.size()];
    doubt.watch.set(&watch);
    doubt.fd.set(fd);
    doubt.edges.set(edges);
    doubt.polls = polls_;
    return true;
  }

  /// After a poll: wakes the readers of those that have had no edge, and yet can be read. While
  /// polls bring other work, it gives each doubt a few of them to end by itself.
  void settle(Thread&, bool has_other_work) noexcept;
  /// The same from another thread, for one that is stuck.
  void stand_in(Thread&) const noexcept;

 private:
  struct Doubt {
    /// Its watch, unless that has had an edge since.
    Watch* unanswered() const noexcept;

    // The owner writes these three, and they pair with nothing. A stand-in may find them stale or
    // half written, but it comes again for as long as the owner is stuck and has guests.
    Counter<Watch*> watch;
    Counter<int> fd;
    Counter<std::uint32_t> edges;
    std::size_t polls = 0;  // when it arose
  };

  Nanos settled_at_ = 0;
  std::size_t polls_ = 0;
  std::size_t oldest_ = 0;
  std::size_t end_ = 0;
  std::array<Doubt, 512> ring_;
};

}  // namespace weft::detail
