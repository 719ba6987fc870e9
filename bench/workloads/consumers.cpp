// CPU-bound work for long-lived fibers that began by waiting. Compare one worker with two.
#include <cstdint>
#include <weft/weft.hpp>

#include "harness.hpp"
#include "workloads/scramble.hpp"

namespace bench {
namespace {

constexpr int rounds_in_50_microseconds = 20'000;

long consumers() {
  constexpr int count = 8;
  constexpr long items = 4'000;
  weft::Channel<std::uint64_t> work{64};
  weft::Latch started{count};
  weft::scope([&](weft::Scope& scope) {
    for (int i = 0; i < count; ++i) {
      scope.launch([&] {
        started.count_down();
        for (const std::uint64_t item : work) check(scramble(item, rounds_in_50_microseconds) != 0);
      });
    }
    started.wait();
    for (std::uint64_t item = 1; item <= items; ++item) work.send(item);
    work.close();
  });
  return items;
}

const Workload consumers_workload{"consumers", timed(consumers)};

}  // namespace
}  // namespace bench
