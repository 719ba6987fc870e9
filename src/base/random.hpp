// SplitMix64, whose state is one word that may hold anything.
#pragma once

#include <cstddef>
#include <cstdint>

namespace weft::detail {

inline std::uint64_t next_random(std::uint64_t& state) noexcept {
  std::uint64_t bits = state += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  return (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
}

inline std::size_t random_below(std::uint64_t& state, std::size_t bound) noexcept {
  return (next_random(state) >> 32) * bound >> 32;
}

}  // namespace weft::detail
