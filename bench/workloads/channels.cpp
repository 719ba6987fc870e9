#include <array>
#include <numeric>
#include <optional>
#include <weft/weft.hpp>

#include "harness.hpp"
#include "workloads/group.hpp"

namespace bench {
namespace {

using Numbers = weft::Channel<long>;

long pingpong() {
  constexpr long n = 2'000'000;
  Numbers ping;
  Numbers pong;
  weft::scope([&](weft::Scope& scope) {
    scope.launch([&] {
      for (const long v : ping) pong.send(v + 1);
    });
    long v = 0;
    for (long i = 0; i < n; ++i) {
      ping.send(v);
      v = *pong.receive();
    }
    ping.close();
    check(v == n);
  });
  return n;
}

long mpmc() {
  constexpr long n = 1'000'000;
  Numbers channel{256};
  std::array<long, 4> sums{};
  group(8, [&](int i) {
    long sum = 0;
    for (long k = 0; k < n; ++k) {
      if (i < 4) {
        channel.send(k);
      } else {
        sum += *channel.receive();
      }
    }
    if (i >= 4) sums[i - 4] = sum;
  });
  check(std::reduce(sums.begin(), sums.end()) == 2 * n * (n - 1));
  return 4 * n;
}

long select_of_four() {
  constexpr long n = 500'000;
  std::array channels{Numbers{16}, Numbers{16}, Numbers{16}, Numbers{16}};
  weft::scope([&](weft::Scope& scope) {
    for (Numbers& channel : channels) {
      scope.launch([&] {
        for (long i = 0; i < n; ++i) channel.send(1);
      });
    }
    long sum = 0;
    const auto add = [&](std::optional<long> v) { sum += *v; };
    for (long i = 0; i < 4 * n; ++i) {
      weft::select(weft::on_receive(channels[0], add), weft::on_receive(channels[1], add),
                   weft::on_receive(channels[2], add), weft::on_receive(channels[3], add));
    }
    check(sum == 4 * n);
  });
  return 4 * n;
}

const Workload pingpong_workload{"pingpong", timed(pingpong)};
const Workload mpmc_workload{"mpmc", timed(mpmc)};
const Workload select_workload{"select", timed(select_of_four)};

}  // namespace
}  // namespace bench
