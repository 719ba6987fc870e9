#include <weft/weft.hpp>

#include "fork_join.hpp"
#include "harness.hpp"
#include "workloads/group.hpp"

namespace bench {
namespace {

struct Weft {
  static void group(int n, const auto& body) { bench::group(n, body); }

  static long both(auto child, auto parent) {
    auto first = weft::spawn(child);
    const long second = parent();
    return first.await() + second;
  }
};

long yield() {
  group(100, [](int) {
    for (int i = 0; i < 50'000; ++i) weft::yield();
  });
  return 5'000'000;
}

const Workload yield_workload{"yield", timed(yield)};
const ForkJoin<Weft> fork_join_workloads;

}  // namespace
}  // namespace bench
