// Spreading pinned fibers, which cannot move once they have started.
//
// Each fiber that settles on a worker earns it a few placements: the next fibers that it would
// start go to workers with fewer residents instead. So short-lived fibers, which never settle, cost
// nothing.
#include <algorithm>

#include "base/os_thread.hpp"
#include "dispatch/worker.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t candidates_per_placement = 8;
constexpr std::uint32_t longest_run = 128;

/// A difference in load that does not matter.
constexpr std::uint32_t noise_in(std::uint32_t load) noexcept { return load / 64; }

/// How much more load a worker may have and still get a handler whose socket it has warmed.
constexpr std::uint32_t allowance_for_warmth(std::uint32_t load) noexcept {
  return noise_in(load) + std::min(load / 8, 2U);
}

}  // namespace

Worker::Candidate Worker::lighter_than(std::uint32_t load) noexcept {
  const bool elastic = owner_.is_elastic();
  const Nanos now = monotonic_now();
  const std::size_t workers = owner_.worker_count();
  Candidate best{nullptr, load};
  for (std::size_t left = elastic ? workers : std::min(workers, candidates_per_placement);
       left > 0 && best.load > 0; --left) {
    if (++placement_cursor_ >= workers) placement_cursor_ = 0;
    Worker& other = owner_.worker(placement_cursor_);
    // In an elastic pool, a worker that has work is probably blocked in it.
    const bool unfit = elastic ? other.last_seen_.get() != never : other.is_long_stuck(now);
    if (&other == this || unfit || other.state.load(relaxed) == State::vacant) continue;
    if (const std::uint32_t others = other.load(); others < best.load) best = {&other, others};
  }
  return best;
}

bool Worker::send_elsewhere(Work& work) noexcept {
  const bool elastic = owner_.is_elastic();
  // A fiber and the one that it has just spawned probably talk to each other.
  const bool beside_spawner = !elastic && work.spawner == newest_resident_;
  const std::uint32_t own_load = load() - (beside_spawner ? 1 : 0);
  if (own_load == 0) return false;

  const Candidate best = lighter_than(own_load);
  // Among many, a few more or less do not matter, and each look at another worker costs misses.
  const std::uint32_t few = elastic ? 0 : std::min(noise_in(own_load), longest_run);
  const bool sent =
      (best.load > 0 && owner_.has_vacancy() && owner_.place(*host_, work, nullptr)) ||
      (best.worker != nullptr && owner_.place(*host_, work, best.worker, few));
  if (elastic) return sent;
  placements_due_ = sent ? placements_due_ - 1 : 0;
  settles_unrewarded_ = sent ? 0 : few;
  return sent;
}

// The kernel has just written a socket's data on the CPU where its packets arrive, so that is the
// cheapest place to read it. For a connection within the process, its other end is there too.
void Worker::spawn_after_accept(Work& work) noexcept {
  plain_spawns_on = pool;
  spawns.add();
  Worker* const near = owner_.worker_on(accepted_.cpu).get();
  const bool is_handler = work.pinned && work.spawner == accepted_.by;
  const bool has_all_threads =
      !owner_.is_elastic() && !owner_.has_vacancy() && !threads_lost_to_fork();
  if (is_handler && has_all_threads && near != nullptr && near->is_awake() &&
      !near->is_long_stuck(monotonic_now())) {
    const std::uint32_t least = lighter_than(load()).load;
    const bool stays_even = near->load() <= least + allowance_for_warmth(least);
    if (stays_even && owner_.place(*host_, work, near)) return;
  }
  share(*host_, Lane::spawned, work);
}

}  // namespace weft::detail
