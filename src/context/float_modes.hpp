// The floating-point control modes: rounding, trapping and flushing to zero.
#pragma once

#include <cfenv>
#include <cstdint>

namespace weft::detail {

/// save() and current() read this thread's modes, standard() gives those that a process starts
/// with, and apply() sets this thread's.
struct FloatModes {
  static FloatModes current() noexcept {
    FloatModes modes;
    modes.save();
    return modes;
  }

#if defined(__x86_64__)
  void save() noexcept { asm volatile("stmxcsr %0; fnstcw %1" : "=m"(mxcsr), "=m"(x87_control)); }
  static FloatModes standard() noexcept { return {}; }
  void apply() const noexcept {
    std::uint16_t present;
    asm volatile("ldmxcsr %1; fnstcw %0" : "=m"(present) : "m"(mxcsr));
    // A flag that was raised under the present modes must not spring a trap of these.
    if (present != x87_control) [[unlikely]] {
      asm volatile("fnclex; fldcw %0" : : "m"(x87_control));
    }
  }

  bool operator==(const FloatModes&) const = default;

  std::uint32_t mxcsr = 0x1f80;
  std::uint16_t x87_control = 0x37f;
#elif defined(__aarch64__)
  void save() noexcept { asm volatile("mrs %0, fpcr" : "=r"(fpcr)); }
  static FloatModes standard() noexcept { return {}; }
  void apply() const noexcept {
    if (current().fpcr != fpcr) asm volatile("msr fpcr, %0" : : "r"(fpcr));
  }

  bool operator==(const FloatModes&) const = default;

  std::uint64_t fpcr = 0;
#else
  void save() noexcept { fegetmode(&modes); }
  static FloatModes standard() noexcept {
    const FloatModes before = current();
    fesetmode(FE_DFL_MODE);
    const FloatModes modes = current();
    before.apply();
    return modes;
  }
  void apply() const noexcept { fesetmode(&modes); }

  bool operator==(const FloatModes& other) const noexcept {
    return __builtin_memcmp(&modes, &other.modes, sizeof modes) == 0;
  }

  femode_t modes{};
#endif
};

}  // namespace weft::detail
