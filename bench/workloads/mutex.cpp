#include <mutex>
#include <weft/weft.hpp>

#include "harness.hpp"
#include "workloads/group.hpp"

namespace bench {
namespace {

long contended_mutex() {
  weft::Mutex mutex;
  long count = 0;
  group(100, [&](int) {
    for (int i = 0; i < 100'000; ++i) {
      const std::lock_guard lock{mutex};
      ++count;
    }
  });
  check(count == 10'000'000);
  return count;
}

const Workload mutex_workload{"mutex", timed(contended_mutex)};

}  // namespace
}  // namespace bench
