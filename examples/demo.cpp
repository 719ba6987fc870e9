// Holds a million fibers at once, then wakes them all. Usage: demo [FIBERS]
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <fstream>
#include <iostream>
#include <map>
#include <string>
#include <system_error>
#include <utility>
#include <vector>
#include <weft/weft.hpp>

namespace {

// The number that follows `key` in a file, or 0 if there is none.
long number_in(const char* path, const std::string& key = {}) {
  std::ifstream file{path};
  for (std::string word; !key.empty() && file >> word && word != key;) {
  }
  long number = 0;
  file >> number;
  return number;
}

long resident_bytes() {
  return 1024 *
         (number_in("/proc/self/status", "VmRSS:") + number_in("/proc/self/status", "VmPTE:"));
}

long fit_to_memory(long wanted) {
  long available = 1024 * number_in("/proc/meminfo", "MemAvailable:");
  for (const char* path :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (const long limit = number_in(path)) available = std::min(available, limit);
  }
  const long fit = available / (getpagesize() * 3 / 2);  // a page of stack each, and room to spare
  if (fit >= wanted) return wanted;
  std::printf("%ld MiB of free memory holds only %ld fibers.\n", available >> 20, fit);
  return fit;
}

class Stopwatch {
 public:
  double lap() {
    const auto before = std::exchange(start_, weft::now());
    return std::chrono::duration<double>{start_ - before}.count();
  }

 private:
  weft::TimePoint start_ = weft::now();
};

void hold_and_wake(long count) {
  std::vector<pid_t> thread_of(count);
  weft::Latch all_waiting{count};
  weft::Event go;
  Stopwatch stopwatch;

  weft::scope([&](weft::Scope& scope) {
    for (pid_t& thread : thread_of) {
      scope.launch([&] {
        all_waiting.count_down();
        go.wait();
        thread = gettid();
      });
    }
    all_waiting.wait();
    std::printf("%ld fibers are waiting after %.2f s, each on a guarded stack, in %ld MiB.\n",
                count, stopwatch.lap(), resident_bytes() >> 20);
    go.set();
  });
  std::printf("All woke and finished in %.2f s:\n", stopwatch.lap());

  std::map<pid_t, long> finished_on;
  for (const pid_t thread : thread_of) ++finished_on[thread];
  for (const auto& [thread, fibers] : finished_on)
    std::printf("  %9ld on thread %d\n", fibers, thread);
}

}  // namespace

int main(int argc, char** argv) {
  char* rest = nullptr;
  const long wanted = argc > 1 ? std::strtol(argv[1], &rest, 10) : 1'000'000;
  if (wanted < 1 || argc > 2 || (rest != nullptr && *rest != '\0')) {
    std::fputs("Usage: demo [FIBERS], where FIBERS is a positive number\n", stderr);
    return 2;
  }

  // When stacks run out, many fibers fail alike. The first failure is thrown, and says enough.
  const auto context = weft::Migrating{} + weft::OnError{[](const std::exception_ptr&) {}};
  for (long count = fit_to_memory(wanted); count > 0; count /= 2) {
    try {
      weft::run(context, [count] { hold_and_wake(count); });
    } catch (const std::system_error& error) {
      std::printf("The kernel cannot hold %ld fibers: %s\n", count, error.what());
      continue;
    }
    const auto counters = weft::dispatchers::cpu().counters();
    std::cout << counters.threads << " workers made " << counters.switches << " switches, "
              << counters.steals << " steals and " << counters.migrations << " migrations.\n";
    return 0;
  }
  return 1;
}
