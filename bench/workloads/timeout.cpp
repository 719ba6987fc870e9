#include <chrono>
#include <weft/weft.hpp>

#include "harness.hpp"

namespace bench {
namespace {

long timeout() {
  constexpr long count = 2'000'000;
  for (long i = 0; i < count; ++i) weft::with_timeout(std::chrono::hours{1}, [] {});
  return count;
}

const Workload timeout_workload{"timeout", timed(timeout)};

}  // namespace
}  // namespace bench
