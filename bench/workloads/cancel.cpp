#include <weft/weft.hpp>

#include "harness.hpp"

namespace bench {
namespace {

constexpr int waiters = 10'000;

long cancel_rounds(int rounds, auto wait) {
  for (int round = 0; round < rounds; ++round) {
    weft::Latch started{waiters};
    weft::scope([&](weft::Scope& scope) {
      for (int i = 0; i < waiters; ++i) {
        scope.launch([&started, wait] {
          started.count_down();
          wait();
        });
      }
      started.wait();
      scope.cancel_children();
    });
  }
  return long{rounds} * waiters;
}

long cancel() {
  return cancel_rounds(50, [] { weft::select(weft::on_cancel([] {})); });
}

// What cancel_throwing takes beyond cancel is the cost of Cancelled. Compare it with bare_throw:
// both leave one frame of the user's.
[[gnu::noinline]] void throw_cancelled() { weft::await_cancellation(); }

long cancel_throwing() {
  return cancel_rounds(10, [] { throw_cancelled(); });
}

struct Bare {};

[[gnu::noinline]] void throw_bare() { throw Bare{}; }

long bare_throw() {
  constexpr long throws = 100'000;
  long caught = 0;
  for (long i = 0; i < throws; ++i) {
    try {
      throw_bare();
    } catch (const Bare&) {
      ++caught;
    }
  }
  return caught;
}

const Workload cancel_workload{"cancel", timed(cancel)};
const Workload cancel_throwing_workload{"cancel_throwing", timed(cancel_throwing)};
const Workload bare_throw_workload{"bare_throw", timed(bare_throw)};

}  // namespace
}  // namespace bench
