#include <cstdlib>
#include <string>
#include <weft/weft.hpp>

#include "harness.hpp"

int main(int argc, char** argv) {
  const auto request = bench::parse_command_line(argc, argv);
  setenv("WEFT_WORKERS", std::to_string(request.workers).c_str(), 1);
  // Every fiber of the workload inherits this context.
  const auto context = request.migrating ? weft::Context{weft::Migrating{}} : weft::Context{};
  bench::print_figure(weft::run(context, request.measure));
}
