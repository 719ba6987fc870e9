// The workloads that only start tasks and wait for them, written once for every C++ runtime.
//
// A runtime supplies two static functions:
//   group(n, body)       runs body(0) to body(n - 1) as tasks, and waits for them
//   both(child, parent)  runs child() as a task and parent() in place, and returns their sum
#pragma once

#include <array>
#include <numeric>

#include "harness.hpp"

namespace bench {

template <class Runtime>
class ForkJoin {
  static long spawn() {
    for (int round = 0; round < 2'000; ++round) Runtime::group(1000, [](int) {});
    return 2'000'000;
  }

  static long skynet_sum(long first, long size) {
    if (size == 1) return first;
    std::array<long, 10> parts{};
    Runtime::group(10, [&](int i) { parts[i] = skynet_sum(first + i * size / 10, size / 10); });
    return std::accumulate(parts.begin(), parts.end(), 0L);
  }

  static long skynet() {
    check(skynet_sum(0, 1'000'000) == 499'999'500'000);
    return 1'111'110;
  }

  static long fibonacci(long n) {
    if (n < 2) return n;
    return Runtime::both([n] { return fibonacci(n - 1); }, [n] { return fibonacci(n - 2); });
  }

  static long fib() {
    check(fibonacci(30) == 832'040);
    return 1'346'268;
  }

  Workload spawn_{"spawn", timed(spawn)};
  Workload skynet_{"skynet", timed(skynet)};
  Workload fib_{"fib", timed(fib)};
};

}  // namespace bench
