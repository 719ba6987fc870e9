// A worker's work that others may steal.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/biased_lock.hpp"
#include "base/counter.hpp"
#include "base/list.hpp"

namespace weft::detail {

enum class Lane : std::uint8_t {
  spawned,  // unstarted; the owner takes the newest, so that trees stay small
  woken,    // migrating fibers and outside work, oldest first
  placed,   // unstarted, and sent here to spread the long-lived fibers; oldest first
};
inline constexpr std::array all_lanes{Lane::spawned, Lane::woken, Lane::placed};

/// Unbounded, and free of atomic instructions until somebody steals: its lock is biased.
template <class T>
class Deque {
 public:
  // These three take no lock, and so are only hints to any thread.
  [[gnu::always_inline]] bool looks_empty() const noexcept {
    return (size(Lane::spawned) | size(Lane::woken) | size(Lane::placed)) == 0;
  }
  std::uint32_t size(Lane lane) const noexcept { return at(lane).size.get(); }
  /// How often the lane's oldest element has left. While it stands still, that element waits.
  std::uint32_t departures(Lane lane) const noexcept { return at(lane).departures.get(); }

  /// Sees every earlier push, and every later push sees what the caller did before.
  bool is_empty(Bias& me) noexcept {
    const Locked locked{me, lock_};
    return looks_empty();
  }

  [[gnu::always_inline]] void push(Bias& me, Lane lane, T& element) noexcept {
    const Locked locked{me, lock_};
    at(lane).list.push_front(element);
    at(lane).size.add();
  }

  /// `elements` are oldest first. Returns how many there were.
  std::uint32_t push_all(Bias& me, Lane lane, Queue<T> elements) noexcept {
    const Locked locked{me, lock_};
    std::uint32_t count = 0;
    for (; T* element = elements.pop(); ++count) at(lane).list.push_front(*element);
    at(lane).size.add(count);
    return count;
  }

  [[gnu::always_inline]] T* pop_newest(Bias& me, Lane lane) noexcept {
    const Locked locked{me, lock_};
    T* const newest = at(lane).list.front();
    if (newest == nullptr) return nullptr;
    remove(at(lane), *newest, newest->next == nullptr);
    return newest;
  }

  [[gnu::always_inline]] bool pop_if_newest(Bias& me, Lane lane, T& element) noexcept {
    const Locked locked{me, lock_};
    if (at(lane).list.front() != &element) return false;
    remove(at(lane), element, element.next == nullptr);
    return true;
  }

  [[gnu::always_inline]] T* pop_oldest(Bias& me, Lane lane) noexcept {
    const Locked locked{me, lock_};
    T* const oldest = at(lane).list.back();
    if (oldest != nullptr) remove(at(lane), *oldest, true);
    return oldest;
  }

  /// Takes the older half of a lane, rounded up, but no more than `most`. Oldest first.
  Queue<T> steal(Bias& me, Lane lane, std::uint32_t most) noexcept {
    Queue<T> loot;
    const Locked locked{me, lock_};
    const std::uint32_t half = (size(lane) + 1) / 2;
    for (std::uint32_t i = 0; i < half && i < most; ++i) {
      T& oldest = *at(lane).list.back();
      remove(at(lane), oldest, true);
      loot.push(oldest);
    }
    return loot;
  }

 private:
  struct Line {
    List<T> list;  // newest first
    Counter<std::uint32_t> size;
    Counter<std::uint32_t> departures;
  };

  Line& at(Lane lane) noexcept { return lines_[static_cast<std::size_t>(lane)]; }
  const Line& at(Lane lane) const noexcept { return lines_[static_cast<std::size_t>(lane)]; }

  [[gnu::always_inline]] void remove(Line& line, T& element, bool is_oldest) noexcept {
    line.list.remove(element);
    line.size.subtract();
    if (is_oldest) line.departures.add();
  }

  BiasedLock lock_{BiasedLock::Announced::no};  // guards all writes
  std::array<Line, all_lanes.size()> lines_;
};

}  // namespace weft::detail
