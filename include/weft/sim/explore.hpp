#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <weft/base/export.hpp>
#include <weft/base/result.hpp>

namespace weft {

namespace detail {
WEFT_API void explore_schedules(std::uint64_t first_seed, std::size_t schedules, Callback<> body);
WEFT_API void run_schedule(std::uint64_t seed, Callback<> body);
}  // namespace detail

namespace sim {

/// Calls `body` once for each of `schedules` seeds, as sim::run would, except that ready fibers run
/// in an order that the seed chooses, and may be switched at every synchronisation point: each
/// wait, lock, unlock, send, notification, spawn and cancellation. What a dispatcher promises still
/// holds, so a fiber on main_thread(), a pool of one thread or a LimitedDispatcher switches only
/// where it suspends. All fibers share the calling thread: hold no std::mutex across a call into
/// weft.
///
/// At the first failure or deadlock it writes the seed to stderr and rethrows. It also does so if
/// the program aborts, as on a failed `assert`. With WEFT_SIM_SEED set, it runs only that seed.
/// Throws std::invalid_argument if `schedules` is 0.
template <class F>
void explore(std::size_t schedules, F body, std::uint64_t first_seed = 1) {
  auto call = [&] { static_cast<void>(detail::call_to_end(body)); };
  detail::explore_schedules(first_seed, schedules, detail::Callback<>{&call});
}

/// Runs `body` under the one schedule that `seed` stands for, and returns its result.
template <class F>
ResultOf<F> replay(std::uint64_t seed, F body) {
  return detail::call_through(body,
                              [&](detail::Callback<> code) { detail::run_schedule(seed, code); });
}

/// The seed of the schedule that the caller runs under, for checks that fail without throwing.
WEFT_API std::optional<std::uint64_t> current_seed() noexcept;

}  // namespace sim
}  // namespace weft
