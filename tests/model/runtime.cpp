// Whole pools, with their real workers and fibers. A lost wake-up shows as a deadlock.
#include <thread>
#include <weft/weft.hpp>

#include "fiber/thread.hpp"
#include "model/checker.hpp"

namespace weft::model {
namespace {

using probe::Access;

Context any_affinity() { return choose(2) == 0 ? Context{Pinned{}} : Context{Migrating{}}; }

/// A short execution would otherwise never get to use a bias.
void maybe_resume_bias() {
  if (choose(2) == 0) detail::this_thread().bias.resume();
}

/// Lets other threads get ahead.
void dawdle(unsigned most_turns) {
  for (unsigned turns = choose(most_turns); turns > 0; --turns) probe::spin();
}

/// Blocks a thread behind the scheduler's back, and orders nothing.
class Gate {
 public:
  void open() {
    open_ = true;
    wake(this);
  }
  void wait() const {
    while (!open_) sleep_on(this, false);
  }

 private:
  bool open_ = false;
};

// Work arrives from outside as the workers fall asleep, and then the pool is destroyed.
void submit() {
  Data data;
  ThreadPool pool{{.core_threads = 1 + choose(2)}};
  for (int round = 1; round <= 3; ++round) {
    spawn(pool, [&] { data.write(data.read() + 1); }).await();
    expect(data.read() == round);
  }
}

// The only searcher finds work that blocks it, just as more arrives from outside.
void submit_behind_blocker() {
  ThreadPool pool{{.core_threads = 2}};
  for (int round = 0; round < 3; ++round) {
    Gate gate;
    auto blocker = spawn(pool, [&] { gate.wait(); });
    spawn(pool, [&] { gate.open(); }).await();
    blocker.await();
  }
}

// Each fiber blocks its worker until its child has run, so another worker has to be called for it.
void call_for_help() {
  ThreadPool pool{{.core_threads = choose(2) == 0 ? 1U : 3U, .max_threads = 3}};
  const auto chain = [](auto& self, int depth) -> void {
    if (depth == 0) return;
    maybe_resume_bias();
    Gate done;
    auto child = spawn([&] { self(self, depth - 1), done.open(); });
    done.wait();
    child.await();
  };
  for (int round = 0; round < 2; ++round) spawn(pool, [&] { chain(chain, 2); }).await();
}

// A sleeper wakes for a fiber of its own just as a neighbour calls it for a child. Both then block,
// so it has to pass the call on. A parked worker cannot run before its caller has finished, which
// is why call_for_help() almost never gets here.
void call_a_waking_worker() {
  ThreadPool pool{{.core_threads = 3}};
  Gate resident_started, may_spawn, child_ran;
  Event go;
  auto neighbour = spawn(pool, [&] {
    may_spawn.wait();
    auto child = spawn([&] { child_ran.open(); });
    child_ran.wait();
    child.await();
  });
  auto resident = spawn(pool, [&] { resident_started.open(), go.wait(), child_ran.wait(); });
  resident_started.wait();
  dawdle(128);
  may_spawn.open();
  dawdle(16);
  go.set();
  neighbour.await();
  resident.await();
}

// Long-lived fibers are sent to other workers, and then woken there by a plain thread.
void place_and_wake() {
  ThreadPool pool{{.core_threads = 2}};
  std::array<Data, 3> data;
  Event go;
  auto parent = spawn(pool + any_affinity(), [&] {
    scope([&](Scope& children) {
      for (Data& own : data) {
        children.launch([&] {
          maybe_resume_bias();
          go.wait();
          own.write(own.read() + 1);
        });
      }
    });
  });
  for (Data& each : data) each.write(1);
  go.set();
  parent.await();
  for (const Data& each : data) expect(each.read() == 2);
}

// A receive races with a send from another thread, its timeout and a cancellation.
void one_outcome() {
  ThreadPool pool{{.core_threads = 2}};
  Channel<Data*> channel{choose(2)};
  Data message;
  int received = 0;
  auto receiver = spawn(pool + any_affinity(), [&] {
    maybe_resume_bias();
    select(on_receive(channel, [&](std::optional<Data*> got) { received += (*got)->read(); }),
           on_timeout(std::chrono::microseconds{20 << choose(5)}, [] {}));
  });
  bool sent = false;
  std::thread sender{[&] {
    message.write(1);
    for (int tries = 0; tries < 4 && !sent; ++tries)
      sent = channel.try_send(&message), probe::spin();
  }};
  dawdle(8);
  if (choose(2) == 0) receiver.cancel();
  receiver.job().join();
  sender.join();
  expect(int{sent} == received + int(channel.size()));
}

}  // namespace

std::vector<Check> runtime_checks() {
  const Weakening is_awake{"worker.hpp", "is_awake", Access::load};
  return {
      {"submit",
       submit,
       2'000,
       {is_awake,
        {"pool.cpp", "retirement_delay", Access::load},
        {"pool.cpp", "drain", Access::update}}},
      {"submit_behind_blocker",
       submit_behind_blocker,
       2'000,
       {{"pool.cpp", "inject", Access::store},
        {"pool.hpp", "has_injected", Access::load},
        {"processor.hpp", "wants_work", Access::load},
        {"idle.hpp", "stop_searching", Access::update}}},
      {"call_for_help", call_for_help, 2'000, {is_awake, no_membarrier}},
      {"call_a_waking_worker", call_a_waking_worker, 2'000, {}},
      {"place_and_wake", place_and_wake, 2'000, {{"inbox.hpp", "push", Access::update}}},
      {"one_outcome", one_outcome, 2'000, {{"waiter.hpp", "meet", Access::update}}},
  };
}

}  // namespace weft::model
