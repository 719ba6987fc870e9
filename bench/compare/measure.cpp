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

namespace comparison {
namespace {

constexpr double seconds_per_repetition = 0.01;
constexpr long slow_case_bytes = 20'000'000;
constexpr long large_case_bytes = 1'000'000'000;  // takes seconds to set up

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

/// What is known of one case so far.
struct Record {
  const Case* of;
  std::vector<double> figures = {};
  benchmark::IterationCount iterations = 0;
  bool given_up = false;
};

class Runner final : public benchmark::BenchmarkReporter {
 public:
  /// Adds one figure for each repetition.
  void run(Record& record, const Subject& subject, int repetitions) {
    const Case& what = *record.of;
    const auto take = [&](benchmark::State& state) {
      if (what.weighed_count == 0) {
        while (state.KeepRunningBatch(state.max_iterations)) subject(state.max_iterations);
        return;
      }
      const long before = footprint();
      while (state.KeepRunning()) subject(what.weighed_count);
      state.counters["bytes"] = double(footprint() - before) / double(what.weighed_count);
    };
    benchmark::ClearRegisteredBenchmarks();
    auto* const registered = benchmark::RegisterBenchmark(what.name().c_str(), take);
    // It reports wall time, but sizes the runs by CPU time, which other programs disturb less.
    registered->MeasureProcessCPUTime()->Repetitions(repetitions);
    if (what.weighed_count != 0) {
      registered->Iterations(1);
    } else if (record.iterations == 0) {
      registered->MinTime(seconds_per_repetition);
    } else {
      subject(record.iterations / 8 + 1);  // warms it up
      registered->Iterations(record.iterations);
    }
    record_ = &record;
    benchmark::RunSpecifiedBenchmarks(this);
  }

 private:
  bool ReportContext(const Context&) override { return true; }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.run_type != Run::RT_Iteration) continue;
      record_->iterations = run.iterations;
      record_->figures.push_back(run.counters.empty() ? run.GetAdjustedRealTime()
                                                      : run.counters.at("bytes").value);
    }
  }

  Record* record_ = nullptr;
};

/// The machine's speed drifts, so cases take turns, one repetition at a time. Memory is weighed
/// first, while no allocator has any to spare, and cases that are slow to set up come last, once.
struct Turn {
  Record* record;
  int repetitions;
};

std::vector<Turn> plan(std::vector<Record>& records, int repetitions) {
  std::vector<Turn> turns;
  const auto add = [&](int count, auto wanted) {
    for (Record& record : records) {
      if (wanted(*record.of)) turns.push_back({&record, count});
    }
  };
  const auto is_weighed = [](const Case& what) { return what.weighed_count != 0; };
  const auto is_slow = [](const Case& what) { return what.bytes_needed > slow_case_bytes; };
  add(repetitions, is_weighed);
  for (int round = 0; round < repetitions; ++round) {
    add(1, [&](const Case& what) { return !is_weighed(what) && !is_slow(what); });
  }
  add(repetitions, is_slow);
  return turns;
}

Result summarise(const Case& what, std::vector<double> figures) {
  std::ranges::sort(figures);
  const double median = (figures[(figures.size() - 1) / 2] + figures[figures.size() / 2]) / 2;
  return {&what, median, figures.front(), figures.back()};
}

/// One line that is rewritten on a terminal, and otherwise a line now and then.
class Progress {
 public:
  explicit Progress(std::size_t total) : total_{total} {}
  ~Progress() { note(""); }

  void show(const Case& what) {
    const std::size_t percent = 100 * done_++ / total_;
    if (on_terminal_) {
      note(fmt::format("{:3}% {}", percent, what.name()));
    } else if (percent >= next_percent_) {
      next_percent_ = percent / 25 * 25 + 25;
      note(fmt::format("Measuring: {}%\n", percent));
    }
  }

  void note(const std::string& text) const {
    std::fputs(((on_terminal_ ? "\r\033[K" : "") + text).c_str(), stderr);
  }

 private:
  const bool on_terminal_ = isatty(STDERR_FILENO) == 1;
  std::size_t total_;
  std::size_t done_ = 0;
  std::size_t next_percent_ = 0;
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
      std::chrono::steady_clock::now() + std::chrono::seconds{std::max(48, 10 * repetitions)};
  std::vector<Record> records;
  for (const Case& what : cases) records.push_back({&what});
  const std::vector<Turn> turns = plan(records, repetitions);

  Runner runner;
  Progress progress{turns.size()};
  std::vector<Subject> weighed;  // kept, or the next to be weighed would reuse their memory
  for (const Turn& turn : turns) {
    const Case& what = *turn.record->of;
    const auto give_up = [&](std::string_view reason) {
      progress.note(fmt::format("weft-compare: leaving out {}: {}\n", what.name(), reason));
      turn.record->given_up = true;
    };
    progress.show(what);
    if (what.weighed_count == 0) weighed.clear();
    if (turn.record->given_up) continue;
    if (what.bytes_needed > affordable) {
      give_up(fmt::format("it needs {} MB, over half of what is free", what.bytes_needed >> 20));
    } else if (what.bytes_needed > large_case_bytes &&
               std::chrono::steady_clock::now() > last_start) {
      give_up("time is up; --filter runs it alone");
    } else {
      try {
        const Subject subject = what.prepare();
        if (what.weighed_count != 0) weighed.push_back(subject);
        runner.run(*turn.record, subject, turn.repetitions);
      } catch (const std::exception& error) {
        give_up(error.what());
        all_ran = false;
      }
      if (what.bytes_needed > slow_case_bytes) malloc_trim(0);
    }
  }

  std::vector<Result> results;
  for (const Record& record : records) {
    if (!record.given_up) results.push_back(summarise(*record.of, record.figures));
  }
  return results;
}

}  // namespace comparison
