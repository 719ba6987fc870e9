// Turning a fault in a guard into a message that names the fiber.
#pragma once

#include <cstddef>
#include <exception>

namespace weft::detail {

/// One for each thread that runs fibers, and touched by that thread only.
class OverflowWatch {
 public:
  /// The first call installs the process's SIGSEGV handler, and gives this thread a signal stack
  /// unless it has one. Throws a std::system_error if there is no memory for that.
  void arm() {
    if (!armed_) [[unlikely]] {
      install();
    }
  }

  /// For a fiber that has to go on regardless. Until this succeeds, an overflow has no message.
  void try_arm() noexcept {
    try {
      arm();
    } catch (const std::exception&) {
    }
  }

  bool is_armed() const noexcept { return armed_; }

  /// Frees the signal stack. Called as the thread exits.
  void disarm() noexcept;

 private:
  void install();

  bool armed_ = false;
  std::byte* mapping_ = nullptr;  // null if the thread brought its own signal stack
};

}  // namespace weft::detail
