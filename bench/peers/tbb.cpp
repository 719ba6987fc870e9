// oneTBB's tasks cannot suspend to wait for each other, so only the fork-join workloads apply.
#include <tbb/task_arena.h>
#include <tbb/task_group.h>

#include "fork_join.hpp"
#include "harness.hpp"

namespace {

struct Tbb {
  static void group(int n, const auto& body) {
    tbb::task_group tasks;
    for (int i = 0; i < n; ++i) tasks.run([&body, i] { body(i); });
    tasks.wait();
  }

  static long both(auto child, auto parent) {
    long first = 0;
    tbb::task_group tasks;
    tasks.run([&] { first = child(); });
    const long second = parent();
    tasks.wait();
    return first + second;
  }
};

const bench::ForkJoin<Tbb> fork_join_workloads;

}  // namespace

int main(int argc, char** argv) {
  const auto request = bench::parse_command_line(argc, argv);
  bench::print_figure(tbb::task_arena{request.workers}.execute(request.measure));
}
