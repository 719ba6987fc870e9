// Deciding when work is worth stealing.
//
// Most work is best left alone: its own worker is about to run it, from a warm cache. So a thief
// takes only work that it has watched waiting for a while.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "fiber/processor.hpp"

namespace weft::detail {

class Pool;
class Worker;

class Thief {
 public:
  struct Look {
    bool stole = false;
    bool lively = false;  // work came and went, or waits: more may soon be worth taking
    Nanos ripe_at = 0;    // when the work that waits will be, or 0
  };

  Thief(Pool& pool, Worker& self);

  /// Forgets what it saw, and judges whether the last theft paid.
  void begin_search(Nanos now) noexcept;

  /// Looks at every other worker, and moves what it steals to its own deque.
  Look look(Thread&, Nanos now) noexcept;
  /// Each look costs the other workers a cache miss, so they are spaced by this much.
  Nanos between_looks() const noexcept { return patience_; }

  /// For a busy worker: looks at one other, and takes its work if it is stuck.
  void rescue(Thread&, Nanos now) noexcept;

  Counter<std::uint64_t> steals;  // written by its worker's thread

 private:
  struct Sighting {
    Nanos since = 0;  // 0: not seen in this search
    std::uint32_t departures = 0;
    std::uint32_t size = 0;
  };

  bool is_ripe(const Worker& victim, Lane, Nanos now, Look&) noexcept;
  std::uint32_t steal(Thread&, Worker& victim, Lane) noexcept;
  Worker& next_victim() noexcept;

  Pool& pool_;
  Worker& self_;
  std::vector<std::array<Sighting, all_lanes.size()>> sightings_;
  std::size_t cursor_;
  Nanos patience_;
  Nanos pays_after_ = 0;  // the last theft paid if it kept us busy until then
};

}  // namespace weft::detail
