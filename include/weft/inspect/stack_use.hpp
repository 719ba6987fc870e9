// Choosing a StackSize.
#pragma once

#include <cstddef>
#include <string>
#include <vector>
#include <weft/base/export.hpp>

namespace weft {

/// The bytes that are left below the caller's frame, on a fiber, in a generator or on a thread.
WEFT_HOT_API std::size_t remaining_stack();

/// How deep the fibers of one name and one stack size have been.
struct StackUse {
  std::string name;            ///< empty for unnamed fibers
  std::size_t stack_size = 0;  ///< what each of them had
  std::size_t peak = 0;        ///< the bytes down to the deepest one that any of them wrote
  std::size_t fibers = 0;      ///< how many were measured
};

/// Measures every fiber that is spawned from now on, at a few microseconds each.
/// WEFT_STACK_REPORT=1 does so from the start, and prints the result at exit.
WEFT_API void measure_stack_use() noexcept;

/// What has been measured, of finished and live fibers, deepest first. After the first 10,000
/// names, further ones are counted together as "(other names)".
WEFT_API std::vector<StackUse> stack_use();

}  // namespace weft
