// Spreading pinned fibers, which cannot move once they have started.
//
// Each fiber that settles on a worker earns it a few placements: the next fibers that it would
// start go to workers with fewer residents instead. So short-lived fibers, which never settle, cost
// nothing.
#include <algorithm>

#include "dispatch/worker.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t candidates_per_placement = 8;

}  // namespace

bool Worker::send_elsewhere(Work& work) noexcept {
  const bool elastic = owner_.is_elastic();
  // A fiber and the one that it has just spawned probably talk to each other.
  const bool beside_spawner = !elastic && work.spawner == newest_resident_;
  const std::uint32_t own_load = residents.get() - (beside_spawner ? 1 : 0);
  if (own_load == 0) return false;

  const Nanos now = monotonic_now();
  const std::size_t workers = owner_.worker_count();
  Worker* best = nullptr;
  std::uint32_t least = own_load - own_load / 8;  // small differences among many are only noise
  for (std::size_t left = elastic ? workers : std::min(workers, candidates_per_placement);
       left > 0 && least > 0; --left) {
    if (++placement_cursor_ >= workers) placement_cursor_ = 0;
    Worker& other = owner_.worker(placement_cursor_);
    // In an elastic pool, a worker that has work is probably blocked in it.
    const bool unfit = elastic ? other.last_seen_.get() != never : other.is_stuck(now);
    if (&other == this || unfit || other.state.load(relaxed) == State::vacant) continue;
    if (const std::uint32_t load = other.load(); load < least) {
      least = load;
      best = &other;
    }
  }
  const bool sent = (least > 0 && owner_.has_vacancy() && owner_.place(*host_, work, nullptr)) ||
                    (best != nullptr && owner_.place(*host_, work, best));
  if (!elastic) placements_due_ = sent ? placements_due_ - 1 : 0;
  return sent;
}

}  // namespace weft::detail
