#include "stack/stack.hpp"

#include <fmt/format.h>

#include <bit>
#include <stdexcept>

namespace weft::detail {

SizeClass size_class_for(std::size_t bytes) {
  constexpr std::size_t smallest = stack_bytes(0);
  constexpr std::size_t largest = stack_bytes(size_class_count - 1);
  if (bytes < smallest || bytes > largest) {
    throw std::invalid_argument{
        fmt::format("weft: a StackSize of {} bytes is out of range; use {} (16 KiB) to {} (1 GiB)",
                    bytes, smallest, largest)};
  }
  return static_cast<SizeClass>(std::bit_width((bytes - 1) / smallest));
}

}  // namespace weft::detail
