#include "measure.hpp"

#include <benchmark/benchmark.h>
#include <fmt/format.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <utility>

namespace comparison {
namespace {

constexpr double seconds_per_repetition = 0.01;
// Such a case takes seconds to set up.
constexpr long large_case_bytes = 1'000'000'000;

/// What follows the colon on the first line that starts with `key`, or nothing.
std::string field_of(const char* path, std::string_view key) {
  std::ifstream file{path};
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key)) return line.substr(line.find_first_not_of(" \t:", key.size()));
  }
  return {};
}

long bytes_in(const char* path, std::string_view key) {
  return std::atol(field_of(path, key).c_str()) * 1024;
}

long footprint() {
  return bytes_in("/proc/self/smaps_rollup", "Anonymous") + bytes_in("/proc/self/status", "VmPTE");
}

long affordable_bytes() {
  long room = bytes_in("/proc/meminfo", "MemAvailable");
  if (long limit = 0; std::ifstream{"/sys/fs/cgroup/memory.max"} >> limit)
    room = std::min(room, limit);
  return room / 2;
}

class Runner final : public benchmark::BenchmarkReporter {
 public:
  explicit Runner(int repetitions) : repetitions_{repetitions} {}

  /// Returns one figure for each repetition.
  std::vector<double> run(const Case& what, const Subject& subject) {
    figures_.clear();
    const auto time = [&](benchmark::State& state) {
      while (state.KeepRunningBatch(state.max_iterations)) subject(state.max_iterations);
    };
    const auto weigh = [&](benchmark::State& state) {
      const long before = footprint();
      while (state.KeepRunning()) subject(what.weighed_count);
      state.counters["bytes"] = double(footprint() - before) / double(what.weighed_count);
    };
    const std::string name = what.name();
    auto* const registered =
        what.weighed_count != 0
            ? benchmark::RegisterBenchmark(name.c_str(), weigh)->Iterations(1)
            : benchmark::RegisterBenchmark(name.c_str(), time)->MinTime(seconds_per_repetition);
    // It reports wall time, but sizes the runs by CPU time, which other programs disturb less.
    registered->MeasureProcessCPUTime()->Repetitions(repetitions_);
    benchmark::RunSpecifiedBenchmarks(this);
    benchmark::ClearRegisteredBenchmarks();
    return figures_;
  }

 private:
  bool ReportContext(const Context&) override { return true; }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.run_type != Run::RT_Iteration) continue;
      figures_.push_back(run.counters.empty() ? run.GetAdjustedRealTime()
                                              : run.counters.at("bytes").value);
    }
  }

  int repetitions_;
  std::vector<double> figures_;
};

Result summarise(const Case& what, std::vector<double> figures) {
  std::ranges::sort(figures);
  const double median = (figures[(figures.size() - 1) / 2] + figures[figures.size() / 2]) / 2;
  return {&what, median, figures.front(), figures.back()};
}

/// One line that is rewritten on a terminal, and otherwise a line for each experiment.
class Progress {
 public:
  explicit Progress(std::size_t total) : total_{total} {}
  ~Progress() { note(""); }

  void show(const Case& what) {
    ++done_;
    if (on_terminal_) {
      note(fmt::format("[{}/{}] {}", done_, total_, what.name()));
    } else if (std::exchange(experiment_, what.experiment) != what.experiment) {
      note(fmt::format("[{}/{}] {}\n", done_, total_, what.experiment->id));
    }
  }

  void note(const std::string& text) const {
    std::fputs(((on_terminal_ ? "\r\033[K" : "") + text).c_str(), stderr);
  }

 private:
  const bool on_terminal_ = isatty(STDERR_FILENO) == 1;
  std::size_t total_;
  std::size_t done_ = 0;
  const Experiment* experiment_ = nullptr;
};

}  // namespace

std::string Case::name() const {
  const std::string stem = fmt::format("{}/{}", experiment->id, variant->id);
  return experiment->size_name.empty() ? stem : fmt::format("{}/{}", stem, size);
}

void check(bool ok) {
  if (ok) return;
  std::fputs("\nweft-compare: this case computed a wrong result\n", stderr);
  std::abort();
}

Setting describe_setting(int repetitions) {
  const std::string model = field_of("/proc/cpuinfo", "model name");
  return {model.empty() ? WEFT_COMPARE_PROCESSOR : model, WEFT_COMPARE_COMPILER, repetitions};
}

std::vector<Result> measure(const Cases& cases, int repetitions, bool& all_ran) {
  // With huge pages, each stack that malloc() gives would be resident in full.
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
  const long affordable = affordable_bytes();
  const auto last_start =
      std::chrono::steady_clock::now() + std::chrono::seconds{std::max(42, 8 * repetitions)};
  Runner runner{repetitions};
  Progress progress{cases.size()};
  std::vector<Result> results;

  const auto run_all = [&](bool weighed) {
    std::vector<Subject> kept;  // or the next to be weighed would reuse their memory
    for (const Case& what : cases) {
      if ((what.weighed_count != 0) != weighed) continue;
      progress.show(what);
      if (what.bytes_needed > affordable) {
        progress.note(fmt::format("Leaving out {}: it needs {} MB, over half of the free memory\n",
                                  what.name(), what.bytes_needed / 1'000'000));
        continue;
      }
      if (what.bytes_needed > large_case_bytes && std::chrono::steady_clock::now() > last_start) {
        progress.note(
            fmt::format("Leaving out {}, to end in time; --filter runs it alone\n", what.name()));
        continue;
      }
      try {
        const Subject subject = what.prepare();
        if (weighed) kept.push_back(subject);
        results.push_back(summarise(what, runner.run(what, subject)));
      } catch (const std::exception& error) {
        benchmark::ClearRegisteredBenchmarks();
        progress.note(fmt::format("weft-compare: {} failed: {}\n", what.name(), error.what()));
        all_ran = false;
      }
      if (what.bytes_needed > large_case_bytes) malloc_trim(0);
    }
  };
  run_all(true);
  run_all(false);
  std::ranges::sort(results, {}, &Result::of);
  return results;
}

}  // namespace comparison
