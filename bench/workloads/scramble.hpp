#pragma once

#include <cstdint>

namespace bench {

/// Dependent arithmetic that stands for real work. It never turns a nonzero number into zero.
inline std::uint64_t scramble(std::uint64_t bits, int rounds) {
  for (int i = 0; i < rounds; ++i) {
    bits ^= bits << 13;
    bits ^= bits >> 7;
    bits ^= bits << 17;
  }
  return bits;
}

}  // namespace bench
