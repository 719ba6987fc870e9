// Timers in order of their deadlines.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/clock.hpp"

namespace weft::detail {

class Thread;
class TimerQueue;
class WakeList;

struct Timer {
  static constexpr std::size_t not_queued = SIZE_MAX;

  /// Called under the queue's lock, so the timer cannot be removed meanwhile.
  void (*fire)(Thread&, void* target, WakeList&) noexcept;
  void* target;
  TimerQueue* queue;
  std::size_t position;
};

/// A four-way heap. Timers with equal deadlines come out in the order they went in.
class TimerHeap {
 public:
  Nanos earliest() const noexcept { return entries_.empty() ? never : entries_.front().deadline; }
  Timer& first() const noexcept { return *entries_.front().timer; }

  void insert(Timer& timer, Nanos deadline);
  void remove(Timer& timer) noexcept;

 private:
  struct Entry {
    Nanos deadline;
    std::uint64_t order;
    Timer* timer;

    bool operator<(const Entry& other) const noexcept {
      return deadline != other.deadline ? deadline < other.deadline : order < other.order;
    }
  };

  void put(std::size_t position, const Entry& entry) noexcept;
  std::size_t rise(std::size_t hole, const Entry& entry) noexcept;
  std::size_t sink(std::size_t hole, const Entry& entry) noexcept;

  std::vector<Entry> entries_;
  std::uint64_t inserted_ = 0;
};

}  // namespace weft::detail
