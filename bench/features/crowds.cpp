// What an operation costs among 2, a thousand and a million fibers. It should grow only as caches
// run out, or with the logarithm for timers.
#include <chrono>
#include <cstdint>
#include <string>
#include <weft/weft.hpp>

#include "features/feature.hpp"

namespace bench {
namespace {

constexpr std::int64_t crowd_operations = 2'000'000;

/// Times Shared::operation() while a crowd of fibers repeats Shared::background().
template <class Shared>
void among(benchmark::State& state) {
  const std::int64_t crowd = state.range(0);
  weft::run([&] {
    Shared shared;
    weft::Latch started{crowd};
    weft::scope([&](weft::Scope& scope) {
      for (std::int64_t i = 0; i < crowd; ++i) {
        scope.launch([&] {
          started.count_down();
          while (true) shared.background();
        });
      }
      started.wait();
      weft::yield();
      while (state.KeepRunningBatch(Shared::batch(crowd))) shared.operation();
      scope.cancel_children();
    });
  });
}

struct OneAtATime {
  static std::int64_t batch(std::int64_t) { return 1; }
};

struct SpawnAndAwait : OneAtATime {
  static void background() { weft::sleep_for(std::chrono::hours{1}); }
  static void operation() {
    weft::spawn([] {}).await();
  }
};

/// Its deadline is the earliest, so its timer crosses the whole heap.
struct ArmedTimeout : OneAtATime {
  static void background() { weft::with_timeout(std::chrono::hours{1}, weft::await_cancellation); }
  static void operation() { weft::with_timeout(std::chrono::minutes{1}, weft::check_cancelled); }
};

struct SendToOneOfMany : OneAtATime {
  weft::Channel<int> channel;
  void background() { channel.receive(); }
  void operation() { channel.send(1); }
};

/// One yield of ours spans a yield of each of the others, on one worker.
struct YieldAmong {
  static std::int64_t batch(std::int64_t crowd) { return crowd + 1; }
  static void background() { weft::yield(); }
  static void operation() { weft::yield(); }
};

template <class Shared>
struct Crowd {
  explicit Crowd(const std::string& name) {
    auto* const timing = benchmark::RegisterBenchmark(("crowd/" + name).c_str(), among<Shared>);
    timing->Arg(2)->Arg(1'000)->Arg(1'000'000)->Iterations(crowd_operations)->UseRealTime();
  }
};

const Crowd<SpawnAndAwait> spawn_in_crowd{"spawn_and_await"};
const Crowd<ArmedTimeout> timeout_in_crowd{"armed_timeout"};
const Crowd<SendToOneOfMany> send_in_crowd{"send_to_one_of_many"};
const Crowd<YieldAmong> yield_in_crowd{"yield"};

}  // namespace
}  // namespace bench
