#include "time/timer_heap.hpp"

#include <algorithm>

#include "base/tsan.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t ways = 4;
constexpr std::size_t capacity_worth_keeping = 16'384;

}  // namespace

void TimerHeap::insert(Timer& timer, Nanos deadline) {
  const Entry entry{deadline, inserted_++, &timer};
  if (entries_.size() == entries_.capacity()) [[unlikely]] {
    const Unobserved unobserved;
    entries_.reserve(2 * entries_.size() + ways);
  }
  entries_.push_back(entry);
  put(rise(entries_.size() - 1, entry), entry);
}

void TimerHeap::remove(Timer& timer) noexcept {
  const std::size_t hole = timer.position;
  const Entry last = entries_.back();
  entries_.pop_back();
  if (hole < entries_.size()) put(sink(rise(hole, last), last), last);
  timer.position = Timer::not_queued;
  if (entries_.capacity() > capacity_worth_keeping && entries_.size() < entries_.capacity() / 16) {
    const Unobserved unobserved;
    entries_.shrink_to_fit();  // keeps what it has if it cannot allocate
  }
}

void TimerHeap::put(std::size_t position, const Entry& entry) noexcept {
  entries_[position] = entry;
  entry.timer->position = position;
}

std::size_t TimerHeap::rise(std::size_t hole, const Entry& entry) noexcept {
  while (hole > 0) {
    const std::size_t parent = (hole - 1) / ways;
    if (!(entry < entries_[parent])) break;
    put(hole, entries_[parent]);
    hole = parent;
  }
  return hole;
}

std::size_t TimerHeap::sink(std::size_t hole, const Entry& entry) noexcept {
  for (std::size_t child = hole * ways + 1; child < entries_.size(); child = hole * ways + 1) {
    const Entry* const children = &entries_[child];
    const Entry* least =
        std::min_element(children, children + std::min(ways, entries_.size() - child));
    if (!(*least < entry)) break;
    put(hole, *least);
    hole = static_cast<std::size_t>(least - entries_.data());
  }
  return hole;
}

}  // namespace weft::detail
