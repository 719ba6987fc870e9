// One guarded stack, described by a header that lives at its own top.
//
//   high | stagger  | some cache lines, so that the tops of many stacks use different cache sets
//        | record   | the user's control block
//        | Stack    | <- top()
//        | frames   |
//        |   ...    | <- bottom(), at least stack_bytes() below top()
//    low | guard    | 64 KiB that fault
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/atomic.hpp"

namespace weft::detail {

/// Stack sizes are powers of two, from 16 KiB (class 0) to 1 GiB.
using SizeClass = std::uint8_t;

inline constexpr std::size_t size_class_count = 17;
inline constexpr SizeClass default_size_class = 4;

constexpr std::size_t stack_bytes(SizeClass size_class) { return std::size_t{16384} << size_class; }

/// Rounds up. Throws std::invalid_argument if `bytes` is outside the range of sizes.
SizeClass size_class_for(std::size_t bytes);

/// How the memory below a stack is made to fault. See guard.hpp.
enum class Guard : std::uint8_t {
  advised,    // by the kernel's guard markers, for as long as the slab is mapped
  permanent,  // by mprotect, until the stack's pages are returned
  // A rotating guard is in one of these three states:
  lifted,  // not protected, and not running
  idle,    // protected, but another stack may take the guard
  in_use,  // protected, and running
};

class Slab;

struct alignas(cache_line) Stack {
  static constexpr std::size_t record_bytes = 320;

  /// Room for the user's control block, aligned to a cache line.
  void* record() noexcept { return this + 1; }
  const void* record() const noexcept { return this + 1; }

  /// The first frame goes below this.
  void* top() noexcept { return this; }

  /// The lowest usable address.
  void* bottom() const noexcept { return lowest; }

  /// Whether `address` is from bottom() up to, but not at, top().
  bool holds(std::uintptr_t address) const noexcept {
    return address >= reinterpret_cast<std::uintptr_t>(lowest) &&
           address < reinterpret_cast<std::uintptr_t>(this);
  }

  /// Set by the user, and called by the overflow handler. May be null, or return an empty name.
  std::string_view (*owner_name)(const Stack&) noexcept = nullptr;

  Stack* next = nullptr;  // in a list of free stacks
  std::byte* lowest = nullptr;
  Slab* slab = nullptr;
  void* tsan_fiber = nullptr;  // dear to make, so it serves each fiber that runs here
  unsigned valgrind_id = 0;
  std::uint32_t rotation_index = 0;  // guarded by the rotation's mutex
  SizeClass size_class = 0;
  std::uint8_t slot = 0;         // within the slab
  std::uint8_t idle_sweeps = 0;  // how many sweeps have found it unused in a cache
  // Written by the thread that enters or leaves the stack, and under the rotation's mutex. The
  // release of `idle` in move_guard() pairs with the exchange that takes the guard away.
  Atomic<Guard> guard{Guard::advised};
};

static_assert(sizeof(Stack) == cache_line);

}  // namespace weft::detail
