// Running cases, and what comes of it.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "cases.hpp"

namespace comparison {

/// Over the repetitions of one case.
struct Result {
  /// The distance from the least to the greatest, as a share of the median.
  double spread() const { return median > 0 ? (greatest - least) / median : 0; }

  const Case* of;
  double median;
  double least;
  double greatest;
};

using Results = std::span<const Result>;

struct Setting {
  std::string cpu;
  std::string compiler;
  int repetitions;
};

Setting describe_setting(int repetitions);

/// Shows its progress on stderr. The results are in the order of the cases, less any that were left
/// out for lack of memory or time, or that failed.
std::vector<Result> measure(const Cases&, int repetitions, bool& all_ran);

}  // namespace comparison
