// The idle protocol of a pool.
//
// The invariant: while work waits that any worker could take, some worker is searching, or none is
// spare. A spare worker is asleep, or not yet started. Two rules keep it:
//
//   - Whoever queues such work then reads the counts, and calls a spare worker if wants_work().
//   - Whoever changes the counts so that wants_work() then looks at every queue, under its lock,
//     and calls a spare worker if one has work.
//
// The queue's lock orders the two, so one of them sees the other.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fiber/processor.hpp"

namespace weft::detail {

class Idle : public Processor::Demand {
 public:
  explicit Idle(std::size_t workers) noexcept : most_searchers_{(workers + 1) / 2} {
    counts_.store(workers * one_spare, relaxed);
  }

  /// Fails if enough workers are searching already.
  bool try_start_searching() noexcept {
    if (counts_.load(relaxed) / one_searcher >= most_searchers_) return false;
    counts_.fetch_add(one_searcher, seq_cst);
    return true;
  }

  // The caller of these two looks at every queue afterwards, if wants_work().
  void stop_searching() noexcept { counts_.fetch_sub(one_searcher, seq_cst); }
  void become_spare(bool was_searching) noexcept {
    counts_.fetch_add(was_searching ? one_spare - one_searcher : one_spare, seq_cst);
  }

  /// A spare worker wakes, as a searcher.
  void call_spare() noexcept { counts_.fetch_add(one_searcher - one_spare, seq_cst); }
  /// A spare worker wakes for work of its own.
  void leave_spare() noexcept { counts_.fetch_sub(one_spare, seq_cst); }

 private:
  std::uint64_t most_searchers_;
};

}  // namespace weft::detail
