#include <array>
#include <cstddef>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <vector>
#include <weft/weft.hpp>

#include "features/feature.hpp"

namespace bench {
namespace {

template <std::size_t Bytes>
void buffered(benchmark::State& state) {
  weft::Channel<std::array<char, Bytes>> channel{16};
  for ([[maybe_unused]] auto iteration : state) {
    channel.send({});
    benchmark::DoNotOptimize(channel.receive());
  }
}

void round_trip(benchmark::State& state) {
  weft::Channel<int> ping;
  weft::Channel<int> pong;
  const auto peer = weft::spawn([&] {
    for (const int number : ping) pong.send(number);
  });
  for ([[maybe_unused]] auto iteration : state) {
    ping.send(1);
    benchmark::DoNotOptimize(pong.receive());
  }
}

/// Only the last channel is ready.
template <std::size_t Count, bool Fair>
void select_in_range(benchmark::State& state) {
  std::vector<weft::Channel<int>> channels(Count);
  channels.back().close();
  const auto ignore = [](std::optional<int>) {};
  std::vector<decltype(weft::on_receive(channels[0], ignore))> clauses;
  clauses.reserve(Count);
  for (auto& channel : channels) clauses.push_back(weft::on_receive(channel, ignore));
  for ([[maybe_unused]] auto iteration : state) {
    Fair ? weft::select_fairly(clauses) : weft::select(clauses);
  }
}

template <class Lock>
void lock_and_unlock(benchmark::State& state) {
  typename Lock::mutex_type mutex;
  for ([[maybe_unused]] auto iteration : state) const Lock lock{mutex};
}

void permit(benchmark::State& state) {
  weft::Semaphore semaphore{1};
  for ([[maybe_unused]] auto iteration : state) const std::lock_guard held{semaphore};
}

void once_again(benchmark::State& state) {
  weft::Once once;
  for ([[maybe_unused]] auto iteration : state) once.call([] {});
}

void barrier_of_two(benchmark::State& state) {
  weft::Barrier barrier{2};
  const auto peer = weft::spawn([&] {
    while (true) barrier.arrive_and_wait();
  });
  for ([[maybe_unused]] auto iteration : state) barrier.arrive_and_wait();
}

void condition_round_trip(benchmark::State& state) {
  weft::Mutex mutex;
  weft::ConditionVariable changed;
  bool turn = false;
  const auto play = [&](bool side) {
    std::unique_lock lock{mutex};
    changed.wait(lock, [&] { return turn == side; });
    turn = !side;
    changed.notify_one();
  };
  const auto peer = weft::spawn([&] {
    while (true) play(true);
  });
  for ([[maybe_unused]] auto iteration : state) play(false);
}

const Feature sync_features[] = {
    {"channel_buffered/8B", buffered<8>},
    {"channel_buffered/64B", buffered<64>},
    {"channel_buffered/4KiB", buffered<4096>},
    {"channel_round_trip", round_trip},
    {"select_in_range/4", select_in_range<4, false>},
    {"select_in_range/1000", select_in_range<1000, false>},
    {"select_fairly/4", select_in_range<4, true>},
    {"select_fairly/1000", select_in_range<1000, true>},
    {"mutex", lock_and_unlock<std::lock_guard<weft::Mutex>>},
    {"shared_mutex/read", lock_and_unlock<std::shared_lock<weft::SharedMutex>>},
    {"shared_mutex/write", lock_and_unlock<std::lock_guard<weft::SharedMutex>>},
    {"semaphore", permit},
    {"once_again", once_again},
    {"barrier_of_two", barrier_of_two},
    {"condition_round_trip", condition_round_trip},
};

}  // namespace
}  // namespace bench
