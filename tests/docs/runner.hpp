#pragma once

#include <vector>

namespace weft::test {

struct Example {
  const char* place;
  int (*main)();
};

/// Every code block of the manual. extract.py writes the definition.
std::vector<Example> examples();

}  // namespace weft::test
