#pragma once

#include <benchmark/benchmark.h>

#include <string>
#include <weft/weft.hpp>

namespace bench {

/// A global of this type times `body` from each kind of caller, as <name>/<caller>.
struct Feature {
  Feature(const std::string& name, void (*body)(benchmark::State&)) {
    add(name + "/fiber", [body](benchmark::State& state) { weft::run([&] { body(state); }); });
    add(name + "/migrating",
        [body](benchmark::State& state) { weft::run(weft::Migrating{}, [&] { body(state); }); });
    add(name + "/thread", body);
  }

  /// Adds one benchmark. Only wall time means anything, since the work moves between threads.
  static void add(const std::string& name, auto body) {
    benchmark::RegisterBenchmark(name.c_str(), body)->UseRealTime()->MeasureProcessCPUTime();
  }
};

}  // namespace bench
