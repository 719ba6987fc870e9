#include "dispatch/thief.hpp"

#include <algorithm>

#include "dispatch/pool.hpp"
#include "dispatch/worker.hpp"

namespace weft::detail {
namespace {

constexpr Nanos least_patience = 2 * microsecond;
constexpr Nanos most_patience = 64 * microsecond;
// A woken fiber is probably talking to its waker, and would take the conversation across cores.
constexpr Nanos patience_with_woken = 20 * microsecond;
// A placed one is where it should spend its life.
constexpr Nanos patience_with_placed = 500 * microsecond;

constexpr std::uint32_t most_stolen_at_once = 32;
constexpr std::uint32_t long_queue = 2 * most_stolen_at_once;

// About what both workers lose in cache misses for each fiber that moves.
constexpr Nanos cost_of_moving = 400;

}  // namespace

Thief::Thief(Pool& pool, Worker& self)
    : pool_{pool},
      self_{self},
      sightings_(pool.options.max_threads),
      cursor_{self.index},
      patience_{least_patience} {}

void Thief::begin_search(Nanos now) noexcept {
  if (pays_after_ != 0) {
    patience_ = now >= pays_after_ ? least_patience : std::min(2 * patience_, most_patience);
    pays_after_ = 0;
  }
  std::fill_n(sightings_.begin(), pool_.worker_count(), decltype(sightings_)::value_type{});
}

Thief::Look Thief::look(Thread& thread, Nanos now) noexcept {
  Look look;
  for (std::size_t left = pool_.worker_count(); left > 0; --left) {
    Worker& victim = next_victim();
    if (&victim == &self_ || !victim.is_awake()) continue;
    for (const Lane lane : all_lanes) {
      if (!is_ripe(victim, lane, now, look)) continue;
      if (const std::uint32_t count = steal(thread, victim, lane); count != 0) {
        pays_after_ = monotonic_now() + count * cost_of_moving;
        look.stole = true;
        return look;
      }
    }
  }
  return look;
}

bool Thief::is_ripe(const Worker& victim, Lane lane, Nanos now, Look& look) noexcept {
  Sighting& earlier = sightings_[victim.index][static_cast<std::size_t>(lane)];
  const Sighting present{now, victim.deque.departures(lane), victim.deque.size(lane)};
  const std::uint32_t departed = present.departures - earlier.departures;
  look.lively |= present.size != 0 || (earlier.since != 0 && departed != 0);
  // Of a first-in, first-out lane, something that we saw remains until all of it has departed.
  const std::uint32_t seen = lane == Lane::spawned ? std::min(earlier.size, 1U) : earlier.size;
  if (present.size == 0 || departed >= seen) earlier = present;

  if (present.size == 0) return false;
  if (lane == Lane::placed)
    return victim.is_stuck(now) || now >= earlier.since + patience_with_placed;
  if (present.size >= long_queue && patience_ == least_patience) return true;
  const Nanos patience = lane == Lane::woken ? std::max(patience_, patience_with_woken) : patience_;
  look.ripe_at = std::max(look.ripe_at, earlier.since + patience);
  return now >= earlier.since + patience;
}

void Thief::rescue(Thread& thread, Nanos now) noexcept {
  Worker& victim = next_victim();
  if (&victim == &self_ || !victim.is_stuck(now)) return;
  for (const Lane lane : all_lanes) {
    if (lane == Lane::placed && !victim.is_long_stuck(now)) continue;
    if (victim.deque.size(lane) != 0) steal(thread, victim, lane);
  }
}

std::uint32_t Thief::steal(Thread& thread, Worker& victim, Lane lane) noexcept {
  // The oldest of a short lane of spawns is often most of a tree, so half would be far too much.
  const std::uint32_t most =
      lane == Lane::spawned ? victim.deque.size(lane) / long_queue * 8 + 1 : most_stolen_at_once;
  const Queue<Work> loot =
      victim.deque.steal(thread.bias, lane, std::min(most, most_stolen_at_once));
  const std::uint32_t count = self_.deque.push_all(thread.bias, lane, loot);
  steals.add(count);
  return count;
}

Worker& Thief::next_victim() noexcept {
  if (++cursor_ >= pool_.worker_count()) cursor_ = 0;
  return pool_.worker(cursor_);
}

}  // namespace weft::detail
