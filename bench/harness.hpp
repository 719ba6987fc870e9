// What the workload programs share, whichever runtime they use. workloads.go defines the work.
#pragma once

#include <functional>
#include <string>

namespace bench {

/// Takes a measurement and returns its figure.
using Measurement = std::function<double()>;

/// A global of this type adds a workload to its program.
struct Workload {
  Workload(const std::string& name, Measurement measurement);
};

/// Nanoseconds for each operation, after one warm-up run. `run` returns how many it made.
Measurement timed(long (*run)());

/// Ends the program if a workload computed the wrong result.
void check(bool ok);

struct Request {
  Measurement measure;
  int workers;
  bool migrating;
};

/// Reads "NAME WORKERS [migrating]". Exits after "--list" or a mistake.
Request parse_command_line(int argc, char** argv);

void print_figure(double figure);

}  // namespace bench
