#include "harness.hpp"

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <utility>
#include <vector>

namespace bench {
namespace {

std::map<std::string, Measurement>& workloads() {
  static std::map<std::string, Measurement> by_name;
  return by_name;
}

}  // namespace

Workload::Workload(const std::string& name, Measurement measurement) {
  workloads().emplace(name, std::move(measurement));
}

Measurement timed(long (*run)()) {
  return [run] {
    run();
    const auto start = std::chrono::steady_clock::now();
    const long operations = run();
    const std::chrono::duration<double, std::nano> taken = std::chrono::steady_clock::now() - start;
    return taken.count() / static_cast<double>(operations);
  };
}

void check(bool ok) {
  if (ok) return;
  std::fputs("wrong result\n", stderr);
  std::abort();
}

Request parse_command_line(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() == 1 && words[0] == "--list") {
    for (const auto& [name, measurement] : workloads()) std::puts(name.c_str());
    std::exit(0);
  }
  const bool migrating = words.size() == 3 && words[2] == "migrating";
  const int workers = words.size() == 2 || migrating ? std::atoi(argv[2]) : 0;
  if (workers < 1 || !workloads().contains(words[0])) {
    std::fprintf(stderr, "Usage: %s NAME WORKERS [migrating]\n--list prints the names.\n", argv[0]);
    std::exit(2);
  }
  return {workloads().at(words[0]), workers, migrating};
}

void print_figure(double figure) { std::printf("%.2f\n", figure); }

}  // namespace bench
