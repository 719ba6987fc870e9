// Says, from the results alone, where each side is the cheaper one.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "report.hpp"

namespace comparison {
namespace {

constexpr double least_difference = 1.1;

/// A stackful variant and a stackless one that do the same job.
constexpr std::pair<const Variant*, const Variant*> rivals[] = {
    {&variants::weft, &variants::coroutine},      {&variants::weft, &variants::heap_coroutine},
    {&variants::weft, &variants::machine},        {&variants::plain, &variants::coroutine},
    {&variants::weft, &variants::flat_coroutine}, {&variants::plain, &variants::machine},
    {&variants::plain, &variants::task},          {&variants::fiber, &variants::task},
};

/// Sizes that have the same winner, or none.
struct Stretch {
  const Variant* winner;
  long first;
  long last;
  double greatest_ratio;
};

std::vector<Stretch> stretches_of(const Table& table, const Variant& one, const Variant& other) {
  std::vector<Stretch> stretches;
  for (const long size : table.columns) {
    const Result* cheap = table.find(one, size);
    const Result* dear = table.find(other, size);
    if (cheap == nullptr || dear == nullptr) continue;
    if (cheap->median > dear->median) std::swap(cheap, dear);
    const double ratio = dear->median / cheap->median;
    const Variant* const winner = ratio >= least_difference ? cheap->of->variant : nullptr;
    if (stretches.empty() || stretches.back().winner != winner)
      stretches.push_back({winner, size, size, 1});
    stretches.back().last = size;
    stretches.back().greatest_ratio = std::max(stretches.back().greatest_ratio, ratio);
  }
  return stretches;
}

std::string stretch_text(const Stretch& stretch, const Experiment& experiment) {
  const bool range = stretch.first != stretch.last;
  std::string text = "even";
  if (stretch.winner != nullptr) {
    text =
        fmt::format("{} {}{:.1f}x",
                    stretch.winner->family == Variant::Family::stackful ? "stackful" : "stackless",
                    range ? "up to " : "", stretch.greatest_ratio);
  }
  if (experiment.size_name.empty()) return text;
  return range ? fmt::format("{}-{}: {}", stretch.first, stretch.last, text)
               : fmt::format("{}: {}", stretch.first, text);
}

/// A stack makes each suspension dearer, and each call that might suspend cheaper.
std::string break_even(Results results) {
  const auto median = [&](const Experiment& experiment, const Variant& variant, long size) {
    const Result* const result = [&]() -> const Result* {
      for (const Table& table : tables_of(results)) {
        if (table.experiment == &experiment) return table.find(variant, size);
      }
      return nullptr;
    }();
    return result != nullptr ? result->median : NAN;
  };
  constexpr long depth = 8;
  const double per_suspension = median(experiments::bare_switch, variants::weft, 1) -
                                median(experiments::bare_switch, variants::coroutine, 1);
  const double per_call = (median(experiments::calls, variants::coroutine, depth) -
                           median(experiments::calls, variants::plain, depth)) /
                          depth;
  if (!(per_suspension > 0 && per_call > 0)) return {};
  return fmt::format(
      "\nA round trip costs {} ns more on weft's stack than in a pooled C++20 frame, and a call {} "
      "ns less.\nSo the stack pays from about {:.1f} calls of suspendable functions per "
      "suspension.\n",
      figure_text(per_suspension), figure_text(per_call), per_suspension / per_call);
}

}  // namespace

std::string crossovers(Results results) {
  std::string text;
  for (const Table& table : tables_of(results)) {
    const Experiment& experiment = *table.experiment;
    std::string lines;
    for (const auto& [stackful, stackless] : rivals) {
      std::vector<std::string> parts;
      for (const Stretch& stretch : stretches_of(table, *stackful, *stackless)) {
        parts.push_back(stretch_text(stretch, experiment));
      }
      if (parts.empty()) continue;
      lines += fmt::format("    against {:<22} {}\n", stackless->label, fmt::join(parts, "; "));
    }
    if (lines.empty()) continue;
    text += fmt::format("  {}{}{}\n{}", experiment.title,
                        experiment.size_name.empty() ? "" : ", by ", experiment.size_name, lines);
  }
  if (text.empty()) return {};
  return "\nCrossovers: which is cheaper, weft's stack or a stackless frame (even: within 10%)\n" +
         text + break_even(results);
}

}  // namespace comparison
