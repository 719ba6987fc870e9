// What weft-compare measures. A case is one variant in one experiment, at one size.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace comparison {

/// A way of suspending.
struct Variant {
  enum class Family { stackful, stackless, other };

  std::string_view id;
  std::string_view label;
  Family family;
  std::string_view colour;
};

namespace variants {
using enum Variant::Family;
inline constexpr Variant weft{"weft", "weft", stackful, "#0050c8"};
inline constexpr Variant weft_bare{"weft-bare", "weft, no FP modes", stackful, "#56b4e9"};
inline constexpr Variant registers{"asm", "weft's assembly alone", stackful, "#303090"};
inline constexpr Variant registers_bare{"asm-bare", "the same, no FP modes", stackful, "#9090d0"};
inline constexpr Variant boost{"boost", "Boost.Context", stackful, "#009e73"};
inline constexpr Variant ucontext{"ucontext", "ucontext", stackful, "#808080"};
inline constexpr Variant thread{"thread", "OS thread", stackful, "#000000"};
inline constexpr Variant coroutine{"cxx20", "C++20, pooled frames", stackless, "#d53e00"};
inline constexpr Variant heap_coroutine{"cxx20-new", "C++20, operator new", stackless, "#e69f00"};
inline constexpr Variant flat_coroutine{"cxx20-flat", "C++20, explicit stack", stackless,
                                        "#8c510a"};
inline constexpr Variant machine{"machine", "state machine", stackless, "#cc79a7"};
inline constexpr Variant fiber{"fiber", "weft fiber, scheduled", stackful, "#0050c8"};
inline constexpr Variant task{"task", "weft::Task, scheduled", stackless, "#d53e00"};
inline constexpr Variant plain{"plain", "plain calls, any stack", stackful, "#0050c8"};
inline constexpr Variant recursion{"recursion", "callback, no suspension", other, "#000000"};
}  // namespace variants

/// One table.
struct Experiment {
  std::string_view id;
  std::string_view title;
  std::string_view unit;
  std::string_view size_name = {};  // empty if it has one size
};

namespace experiments {
inline constexpr Experiment bare_switch{"switch", "Resume and suspend",
                                        "ns per round trip (two switches)"};
inline constexpr Experiment ring{"ring", "100 contexts pass control through one function",
                                 "ns per switch"};
inline constexpr Experiment depth{"depth", "Call down, suspend, resume, return",
                                  "ns per round trip", "depth"};
inline constexpr Experiment calls{"calls", "Call down and return, without suspending",
                                  "ns per descent", "depth"};
inline constexpr Experiment live{"live", "Resume many live contexts in random order",
                                 "ns per round trip", "contexts"};
inline constexpr Experiment create{"create", "Create, suspend once, finish, destroy",
                                   "ns per context"};
inline constexpr Experiment memory{"memory", "Resident memory and page tables while suspended",
                                   "bytes per context", "depth"};
inline constexpr Experiment tree{"tree", "In-order walk of a balanced tree", "ns per node",
                                 "nodes"};
inline constexpr Experiment yield_depth{"yield-depth",
                                        "Scheduler: 100 jobs yield from a call depth",
                                        "ns per yield (one switch)", "depth"};
inline constexpr Experiment yield_live{"yield-live", "Scheduler: many jobs yield in turn",
                                       "ns per yield (one switch)", "jobs"};
inline constexpr Experiment channel{"channel", "Scheduler: ping-pong over two channels",
                                    "ns per round trip (two switches)"};
inline constexpr Experiment spawn{"spawn", "Scheduler: spawn a job and await it", "ns per job"};
inline constexpr Experiment launch{"launch", "Scheduler: launch 1000 jobs that yield once",
                                   "ns per job"};
}  // namespace experiments

/// Does `count` operations and checks their result. It keeps whatever they need between calls.
using Subject = std::function<void(long count)>;

struct Case {
  std::string name() const;

  const Experiment* experiment;
  const Variant* variant;
  long size;
  std::function<Subject()> prepare;
  /// If not 0, the figure is the memory that the subject keeps for so many operations.
  long weighed_count = 0;
  long bytes_needed = 0;
};

using Cases = std::vector<Case>;

void add_unscheduled(Cases&);
void add_rings(Cases&);
void add_registers(Cases&);
void add_trees(Cases&);
void add_scheduled(Cases&);

inline constexpr long depths[] = {1, 2, 4, 8, 16, 32, 64};
inline constexpr long weighed_depths[] = {1, 16, 32, 64};
inline constexpr long populations[] = {2, 16, 128, 1024, 8192, 65536, 1'000'000};
inline constexpr long stack_bytes = 64 << 10;

/// About what a suspended context takes, to leave out sizes that the machine cannot hold.
inline long bytes_for(const Variant& variant, long contexts) {
  return contexts * (variant.family == Variant::Family::stackful ? 6000 : 1000);
}

/// Enough contexts to fill some thousand pages.
inline long count_to_weigh(const Variant& variant, long depth) {
  if (&variant == &variants::thread) return 100;
  return variant.family == Variant::Family::stackful ? 1000 : 20'000 / depth;
}

/// Ends the program if a variant has computed the wrong result.
void check(bool ok);

/// Keeps the compiler from folding the work that gave `value` into what follows.
template <class T>
[[gnu::always_inline]] inline T opaque(T value) {
  asm volatile("" : "+r"(value));
  return value;
}

}  // namespace comparison
