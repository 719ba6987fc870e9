#include <array>
#include <cstddef>
#include <weft/weft.hpp>

#include "features/feature.hpp"

namespace bench {
namespace {

void empty_scope(benchmark::State& state) {
  for ([[maybe_unused]] auto iteration : state) weft::scope([](weft::Scope&) {});
}

template <std::size_t CaptureBytes>
void spawn_and_await(benchmark::State& state) {
  std::array<char, CaptureBytes> capture{};
  for ([[maybe_unused]] auto iteration : state) {
    benchmark::DoNotOptimize(capture);
    benchmark::DoNotOptimize(weft::spawn([capture] { return capture.back(); }).await());
  }
}

void hop_to_io_and_back(benchmark::State& state) {
  const weft::Context io{weft::dispatchers::io()};
  for ([[maybe_unused]] auto iteration : state) weft::with_context(io, [] {});
}

void fiber_local(benchmark::State& state) {
  static weft::FiberLocal<long> counter;
  for ([[maybe_unused]] auto iteration : state) benchmark::DoNotOptimize(++*counter);
}

const Feature job_features[] = {
    {"empty_scope", empty_scope},
    {"spawn_and_await/8B", spawn_and_await<8>},
    {"spawn_and_await/256B", spawn_and_await<256>},
    {"spawn_and_await/4KiB", spawn_and_await<4096>},
    {"hop_to_io_and_back", hop_to_io_and_back},
    {"fiber_local", fiber_local},
};

}  // namespace
}  // namespace bench
