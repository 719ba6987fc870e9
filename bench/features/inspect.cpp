#include <mutex>
#include <weft/weft.hpp>

#include "features/feature.hpp"

namespace bench {
namespace {

template <int Fibers, bool Backtraces>
void dump(benchmark::State& state) {
  weft::Latch started{Fibers};
  weft::OwnedScope crowd;
  for (int i = 0; i < Fibers; ++i) {
    crowd.launch([&] {
      started.count_down();
      weft::await_cancellation();
    });
  }
  started.wait();
  for ([[maybe_unused]] auto iteration : state) {
    benchmark::DoNotOptimize(weft::dump_fibers({.backtraces = Backtraces}));
  }
}

void remaining_stack(benchmark::State& state) {
  for ([[maybe_unused]] auto iteration : state) benchmark::DoNotOptimize(weft::remaining_stack());
}

template <int Fibers>
void schedule(benchmark::State& state) {
  std::uint64_t seed = 0;
  for ([[maybe_unused]] auto iteration : state) {
    weft::sim::replay(++seed, [] {
      weft::Mutex mutex;
      weft::scope([&](weft::Scope& scope) {
        for (int i = 0; i < Fibers; ++i) scope.launch([&] { const std::lock_guard lock{mutex}; });
      });
    });
  }
}

const Feature inspect_features[] = {
    {"dump/10", dump<10, true>},
    {"dump/100000", dump<100'000, true>},
    {"dump_without_backtraces/10", dump<10, false>},
    {"dump_without_backtraces/100000", dump<100'000, false>},
    {"remaining_stack", remaining_stack},
};

[[maybe_unused]] const bool explored_schedules = [] {
  Feature::add("explored_schedule/2/thread", schedule<2>);
  Feature::add("explored_schedule/1000/thread", schedule<1000>);
  return true;
}();

}  // namespace
}  // namespace bench
