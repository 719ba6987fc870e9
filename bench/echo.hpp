// What the echo workload is, for weft and for the bare epoll loop.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <vector>

#include "harness.hpp"

namespace bench {

inline constexpr int echo_clients = 100;
inline constexpr int echo_trips = 2'000;
using Message = std::array<std::byte, 64>;

/// For measuring throughput, which reading the clock would disturb.
struct NoTripClock {
  static void start(int, int) {}
  static void stop(int, int) {}
};

/// Times each round trip.
class TripClock {
 public:
  void start(int client, int trip) { at(client, trip) = now(); }
  void stop(int client, int trip) { at(client, trip) = now() - at(client, trip); }

  double p99() {
    const auto rank = trips_.begin() + std::ssize(trips_) * 99 / 100;
    std::nth_element(trips_.begin(), rank, trips_.end());
    return static_cast<double>(rank->count());
  }

 private:
  using Time = std::chrono::nanoseconds;
  static Time now() { return std::chrono::steady_clock::now().time_since_epoch(); }
  Time& at(int client, int trip) { return trips_[client * echo_trips + trip]; }

  std::vector<Time> trips_ = std::vector<Time>(std::size_t{echo_clients} * echo_trips);
};

template <long (*Echo)(NoTripClock&)>
Measurement throughput_of() {
  return timed([] {
    NoTripClock clock;
    return Echo(clock);
  });
}

/// The time in which 99% of round trips end, in nanoseconds, after one warm-up run.
template <long (*Echo)(TripClock&)>
Measurement p99_of() {
  return [] {
    TripClock clock;
    Echo(clock);
    Echo(clock);
    return clock.p99();
  };
}

}  // namespace bench
