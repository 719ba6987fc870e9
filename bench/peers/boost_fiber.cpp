// Boost.Fiber has no select, cancellation, timeout scope or sockets, so those workloads are absent.
#include <malloc.h>

#include <array>
#include <boost/fiber/algo/work_stealing.hpp>
#include <boost/fiber/buffered_channel.hpp>
#include <boost/fiber/fiber.hpp>
#include <boost/fiber/fixedsize_stack.hpp>
#include <boost/fiber/mutex.hpp>
#include <boost/fiber/operations.hpp>
#include <boost/fiber/unbuffered_channel.hpp>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <numeric>
#include <thread>
#include <utility>
#include <vector>

#include "fork_join.hpp"
#include "harness.hpp"

namespace bench {
namespace {

namespace fibers = boost::fibers;

// Its queues are first in, first out, so most of a tree is alive at once: hence small stacks.
fibers::fiber start(auto body) {
  return fibers::fiber{fibers::launch::dispatch, std::allocator_arg,
                       fibers::fixedsize_stack{16 * 1024}, std::move(body)};
}

struct BoostFiber {
  static void group(int n, const auto& body) {
    std::vector<fibers::fiber> children;
    children.reserve(n);
    for (int i = 0; i < n; ++i) children.push_back(start([&body, i] { body(i); }));
    for (auto& child : children) child.join();
  }

  static long both(auto child, auto parent) {
    long first = 0;
    auto fiber = start([&] { first = child(); });
    const long second = parent();
    fiber.join();
    return first + second;
  }
};

long yield() {
  BoostFiber::group(100, [](int) {
    for (int i = 0; i < 50'000; ++i) boost::this_fiber::yield();
  });
  return 5'000'000;
}

long pingpong() {
  constexpr long n = 2'000'000;
  fibers::unbuffered_channel<long> ping;
  fibers::unbuffered_channel<long> pong;
  auto peer = start([&] {
    for (const long value : ping) pong.push(value + 1);
  });
  long value = 0;
  for (long i = 0; i < n; ++i) {
    ping.push(value);
    value = pong.value_pop();
  }
  ping.close();
  peer.join();
  check(value == n);
  return n;
}

long mpmc() {
  constexpr long n = 1'000'000;
  fibers::buffered_channel<long> channel{256};
  std::array<long, 4> sums{};
  BoostFiber::group(8, [&](int i) {
    long sum = 0;
    for (long k = 0; k < n; ++k) {
      if (i < 4) {
        channel.push(k);
      } else {
        sum += channel.value_pop();
      }
    }
    if (i >= 4) sums[i - 4] = sum;
  });
  check(std::accumulate(sums.begin(), sums.end(), 0L) == 2 * n * (n - 1));
  return 4 * n;
}

long mutex() {
  fibers::mutex guard;
  long count = 0;
  BoostFiber::group(100, [&](int) {
    for (int i = 0; i < 100'000; ++i) {
      const std::lock_guard lock{guard};
      ++count;
    }
  });
  check(count == 10'000'000);
  return count;
}

const ForkJoin<BoostFiber> fork_join_workloads;
const Workload other_workloads[] = {{"yield", timed(yield)},
                                    {"pingpong", timed(pingpong)},
                                    {"mpmc", timed(mpmc)},
                                    {"mutex", timed(mutex)}};

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  namespace fibers = boost::fibers;
  const auto request = bench::parse_command_line(argc, argv);
  mallopt(M_TRIM_THRESHOLD, -1);  // keeps the warm-up run's stacks in memory
  const auto join_pool = [&] {
    fibers::use_scheduling_algorithm<fibers::algo::work_stealing>(request.workers);
  };
  for (int i = 1; i < request.workers; ++i) {
    std::thread{[&] {
      join_pool();
      boost::this_fiber::sleep_for(std::chrono::hours{24});  // runs stolen fibers meanwhile
    }}.detach();
  }
  if (request.workers > 1) join_pool();  // one thread does better with the default scheduler
  bench::start([&] { bench::print_figure(request.measure()); }).join();
  std::fflush(stdout);
  std::_Exit(0);  // the other threads still look for work in this one's queue
}
