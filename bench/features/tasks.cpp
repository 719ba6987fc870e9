// The features as a Task uses them, as <name>/coroutine.
#include <array>
#include <chrono>
#include <cstddef>
#include <optional>
#include <vector>
#include <weft/weft.hpp>

#include "features/feature.hpp"

namespace bench {
namespace {

using benchmark::State;
using weft::Task;
namespace co = weft::co;

struct TaskFeature {
  TaskFeature(const std::string& name, Task<> (*body)(State&)) {
    Feature::add(name + "/coroutine",
                 [body](State& state) { weft::spawn([&] { return body(state); }).await(); });
  }
};

Task<> await_empty_scope(State& state) {
  while (state.KeepRunning()) co_await co::scope([](weft::Scope&) {});
}

Task<> await_idle_timeout(State& state) {
  while (state.KeepRunning()) co_await co::with_timeout(std::chrono::hours{1}, [] {});
}

template <std::size_t CaptureBytes>
Task<> await_spawned(State& state) {
  std::array<char, CaptureBytes> capture{};
  while (state.KeepRunning()) {
    benchmark::DoNotOptimize(capture);
    auto child = weft::spawn([capture]() -> Task<char> { co_return capture.back(); });
    const char last = co_await child;
    benchmark::DoNotOptimize(last);
  }
}

Task<> await_hop(State& state) {
  const weft::Context io{weft::dispatchers::io()};
  while (state.KeepRunning()) co_await co::with_context(io, [] {});
}

Task<> use_fiber_local(State& state) {
  static weft::FiberLocal<long> counter;
  for ([[maybe_unused]] auto iteration : state) benchmark::DoNotOptimize(++*counter);
  co_return;
}

Task<> await_immediate_resume(State& state) {
  while (state.KeepRunning()) co_await co::suspend<int>([](const auto& done) { done.resume(1); });
}

template <std::size_t Bytes>
Task<> await_buffered(State& state) {
  weft::Channel<std::array<char, Bytes>> channel{16};
  while (state.KeepRunning()) {
    co_await co::send(channel, {});
    auto element = co_await co::receive(channel);
    benchmark::DoNotOptimize(element);
  }
}

Task<> await_round_trip(State& state) {
  weft::Channel<int> ping;
  weft::Channel<int> pong;
  const auto peer = weft::spawn([&]() -> Task<> {
    while (const auto number = co_await co::receive(ping)) co_await co::send(pong, *number);
  });
  while (state.KeepRunning()) {
    co_await co::send(ping, 1);
    co_await co::receive(pong);
  }
}

/// Only the last channel is ready.
template <std::size_t Count>
Task<> await_select(State& state) {
  std::vector<weft::Channel<int>> channels(Count);
  channels.back().close();
  const auto ignore = [](std::optional<int>) {};
  std::vector<decltype(weft::on_receive(channels[0], ignore))> clauses;
  clauses.reserve(Count);
  for (auto& channel : channels) clauses.push_back(weft::on_receive(channel, ignore));
  while (state.KeepRunning()) co_await co::select(clauses);
}

template <class Mutex>
Task<> await_lock(State& state) {
  Mutex mutex;
  while (state.KeepRunning()) {
    const auto guard = co_await co::lock(mutex);
  }
}

Task<> await_permit(State& state) {
  weft::Semaphore semaphore{1};
  for (; state.KeepRunning(); semaphore.release()) co_await co::acquire(semaphore);
}

Task<> await_barrier(State& state) {
  weft::Barrier barrier{2};
  const auto peer = weft::spawn([&]() -> Task<> {
    while (true) co_await co::arrive_and_wait(barrier);
  });
  while (state.KeepRunning()) co_await co::arrive_and_wait(barrier);
}

const TaskFeature task_features[] = {
    {"empty_scope", await_empty_scope},
    {"idle_timeout", await_idle_timeout},
    {"spawn_and_await/8B", await_spawned<8>},
    {"spawn_and_await/256B", await_spawned<256>},
    {"spawn_and_await/4KiB", await_spawned<4096>},
    {"hop_to_io_and_back", await_hop},
    {"fiber_local", use_fiber_local},
    {"immediate_resume", await_immediate_resume},
    {"channel_buffered/8B", await_buffered<8>},
    {"channel_buffered/4KiB", await_buffered<4096>},
    {"channel_round_trip", await_round_trip},
    {"select_in_range/4", await_select<4>},
    {"select_in_range/1000", await_select<1000>},
    {"mutex", await_lock<weft::Mutex>},
    {"shared_mutex/write", await_lock<weft::SharedMutex>},
    {"semaphore", await_permit},
    {"barrier_of_two", await_barrier},
};

}  // namespace
}  // namespace bench
