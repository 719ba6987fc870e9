// Who shares a counter? Three fibers on each of two threads count to 100 in four kinds of variable.
#include <atomic>
#include <cstdlib>
#include <iostream>
#include <utility>
#include <vector>
#include <weft/weft.hpp>

namespace {

constexpr int turns = 100;

std::atomic<int> in_static{0};   // one for the process, so it has to be atomic
thread_local int in_thread = 0;  // one for each thread, shared by the fibers that are pinned to it
weft::FiberLocal<int> in_fiber;  // one for each fiber, reachable from any function that it calls

struct Counts {
  int local, fiber, thread, process;
  bool operator==(const Counts&) const = default;
};

Counts count(weft::Latch& all_done) {
  int local = 0;  // one for each call, on the fiber's own stack
  for (int turn = 0; turn < turns; ++turn) {
    ++local;
    ++*in_fiber;
    ++in_thread;
    ++in_static;
    weft::yield();
  }
  all_done.count_down();
  all_done.wait();
  return {local, *in_fiber, in_thread, in_static};
}

}  // namespace

int main() {
  weft::ThreadPool first{{.core_threads = 1}};
  weft::ThreadPool second{{.core_threads = 1}};
  weft::Latch all_done{6};
  std::vector<weft::Deferred<Counts>> fibers;
  for (int i = 0; i < 6; ++i) {
    fibers.push_back(weft::spawn(i < 3 ? first : second, [&] { return count(all_done); }));
  }

  bool right = true;
  for (const Counts& seen : weft::await_all(std::move(fibers))) {
    std::cout << "local " << seen.local << ", FiberLocal " << seen.fiber << ", thread_local "
              << seen.thread << ", static " << seen.process << '\n';
    right = right && seen == Counts{turns, turns, 3 * turns, 6 * turns};
  }
  return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
