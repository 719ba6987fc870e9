// How headers describe a wait to the library.
#pragma once

#include <cstdint>

namespace weft::detail {

struct Source;

/// One thing to wait for, such as a receive from a channel. The source says what the fields mean.
struct Operation {
  const Source* source;
  void* object;
  void* data;
  std::int64_t value;
};

}  // namespace weft::detail
