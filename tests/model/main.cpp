// Usage: weft-model [CHECK [EXECUTIONS]]
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

#include "model/checker.hpp"

namespace weft::model {
namespace {

// A search for a fault stops at the first, so it can afford to be allowed longer.
constexpr unsigned patience_with_weakenings = 5;

/// Returns whether the outcome is the expected one.
bool report(const Check& check, const Weakening* weakening, bool faulty, std::string_view outcome) {
  const bool expected = faulty == (weakening != nullptr);
  fmt::print("{} {}{}: {}\n", expected ? "ok    " : "FAILED", check.name,
             weakening != nullptr ? fmt::format(", weaker in {}()", weakening->function) : "",
             outcome);
  std::fflush(stdout);
  return expected;
}

bool behaves(const Check& check, unsigned executions, const Weakening* weakening) {
  if (weakening != nullptr) executions *= patience_with_weakenings;
  const Verdict verdict = explore(check.run, executions, weakening);
  const bool faulty = !verdict.fault.empty();
  if (faulty && weakening == nullptr) print_trace();
  return report(
      check, weakening, faulty,
      fmt::format("{} in {} executions", faulty ? verdict.fault : "no fault", verdict.executions));
}

bool behaves_in_new_process(const Check& check, unsigned executions, const Weakening* weakening) {
  const pid_t child = fork();
  if (child == 0) std::_Exit(behaves(check, executions, weakening) ? 0 : 1);
  int status = 1;
  waitpid(child, &status, 0);
  if (!WIFSIGNALED(status)) return status == 0;
  // A stale value can be a wild pointer or index.
  return report(check, weakening, true, fmt::format("signal {}", WTERMSIG(status)));
}

}  // namespace
}  // namespace weft::model

int main(int argc, char** argv) {
  using namespace weft::model;
  int ran = 0;
  bool passed = true;
  for (const auto& checks : {protocol_checks(), runtime_checks()}) {
    for (const Check& check : checks) {
      if (argc > 1 && check.name != argv[1]) continue;
      const unsigned executions = argc > 2 ? unsigned(std::stoul(argv[2])) : check.executions;
      passed &= behaves_in_new_process(check, executions, nullptr);
      for (const Weakening& weakening : check.weakenings) {
        passed &= behaves_in_new_process(check, executions, &weakening);
      }
      ++ran;
    }
  }
  if (ran == 0) fmt::print(stderr, "No such check. Usage: weft-model [CHECK [EXECUTIONS]]\n");
  return passed && ran != 0 ? 0 : 1;
}
