// Latency and waste in a runtime that is mostly idle. latency.go does the same.
#include <algorithm>
#include <array>
#include <chrono>
#include <ctime>
#include <vector>
#include <weft/weft.hpp>

#include "harness.hpp"
#include "workloads/group.hpp"

namespace bench {
namespace {

constexpr std::chrono::milliseconds idle_pause{1};
constexpr int samples = 400;

double percentile_of(std::vector<weft::Duration> times, std::size_t rank) {
  std::ranges::sort(times);
  return static_cast<double>(times[times.size() * rank / 100].count());
}

/// From a send until its receiver runs.
std::vector<weft::Duration> time_wakes() {
  constexpr int receivers = 4;
  std::vector<weft::Duration> taken(samples);
  std::array<weft::Channel<weft::TimePoint>, receivers> inboxes;
  group(receivers + 1, [&](int who) {
    if (who < receivers) {
      for (int i = who; i < samples; i += receivers) {
        const weft::TimePoint sent = inboxes[who].receive().value();
        taken[i] = weft::now() - sent;
      }
      return;
    }
    for (int i = 0; i < samples; ++i) {
      weft::sleep_for(idle_pause);
      inboxes[i % receivers].send(weft::now());
    }
  });
  return taken;
}

std::vector<weft::Duration> time_sleeps() {
  std::vector<weft::Duration> late(samples);
  for (weft::Duration& sample : late) {
    const weft::TimePoint start = weft::now();
    weft::sleep_for(idle_pause);
    sample = weft::now() - start - idle_pause;
  }
  return late;
}

/// The whole process's CPU time for each empty task, at one task a millisecond.
double trickle() {
  const std::clock_t before = std::clock();
  weft::scope([](weft::Scope& scope) {
    for (int i = 0; i < samples; ++i) {
      scope.launch([] {});
      weft::sleep_for(idle_pause);
    }
  });
  return 1e9 * static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC / samples;
}

const Workload median_wake{"wake-p50", [] { return percentile_of(time_wakes(), 50); }};
const Workload slow_wake{"wake-p99", [] { return percentile_of(time_wakes(), 99); }};
const Workload oversleep{"oversleep", [] { return percentile_of(time_sleeps(), 50); }};
const Workload trickle_workload{"trickle", trickle};

}  // namespace
}  // namespace bench
