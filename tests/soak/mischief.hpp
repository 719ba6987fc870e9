// The delays and failures that the soak test injects.
#pragma once

#include <cstdint>

namespace weft::soak {

/// SplitMix64. Each fiber gets its own, so that a seed fixes what it does, though not when.
class Random {
 public:
  constexpr explicit Random(std::uint64_t seed) noexcept : state_{seed} {}

  std::uint64_t next() noexcept {
    std::uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  }
  unsigned below(unsigned limit) noexcept { return static_cast<unsigned>(next() % limit); }
  /// Never, for 0.
  bool one_in(unsigned odds) noexcept { return odds != 0 && below(odds) == 0; }
  Random split() noexcept { return Random{next()}; }

 private:
  std::uint64_t state_;
};

/// While this lives, threads dawdle at the atomic operations on a few lines of the library, and in
/// some rounds mmap, thread creation or allocation fails now and then.
class Mischief {
 public:
  explicit Mischief(Random&);
  Mischief(const Mischief&) = delete;
  Mischief& operator=(const Mischief&) = delete;
  ~Mischief();
};

struct Injected {
  std::uint64_t delays;
  std::uint64_t failed_mappings;
  std::uint64_t failed_threads;
  std::uint64_t failed_allocations;

  std::uint64_t failures() const { return failed_mappings + failed_threads + failed_allocations; }
};

/// Since the process began.
Injected injected();

/// Whether the present Mischief, or the last, makes anything fail.
bool failures_are_expected();

}  // namespace weft::soak
