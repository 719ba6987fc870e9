// One mapping, cut into slots that each hold a guard and a stack.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "base/atomic.hpp"
#include "stack/stack.hpp"

namespace weft::detail {

/// One bit for each slot of a slab.
using SlotSet = std::uint64_t;

template <class Visit>
void for_each_slot(SlotSet slots, Visit visit) {
  for (; slots != 0; slots &= slots - 1) visit(static_cast<unsigned>(std::countr_zero(slots)));
}

/// A Slab is never destroyed, so that a signal handler can search them all without a lock. One
/// whose memory was unmapped is mapped again later, for the same size class.
class Slab {
 public:
  explicit Slab(SizeClass size_class) noexcept;

  /// The address space that one stack takes, with its guard.
  static std::size_t slot_bytes_for(SizeClass size_class) noexcept;

  /// The newest slab of the process; older() leads to the others.
  static Slab* newest() noexcept;
  Slab* older() const noexcept { return older_; }

  /// The stack in whose slot `address` lies, or null. Async-signal-safe. A slot that is not in use
  /// has a header of zeros.
  static Stack* find(std::uintptr_t address) noexcept;

  /// Maps as many slots as the limits allow. Returns false and sets errno if not even one fits.
  bool map() noexcept;
  bool unmap() noexcept;

  /// Gives each slot a header and a guard, and returns the slots for which that worked.
  SlotSet open(SlotSet slots) noexcept;

  /// Undoes open(). The pages stay until discard() or unmap().
  void close(SlotSet slots) noexcept;
  void discard(SlotSet slots) noexcept;

  Stack* stack_at(unsigned slot) const noexcept;
  SlotSet all_slots() const noexcept { return ~SlotSet{0} >> (max_slots - slots_.load(relaxed)); }
  SizeClass size_class() const noexcept { return size_class_; }

 private:
  static constexpr std::size_t max_slots = 64;

  std::byte* slot_at(std::size_t slot) const noexcept {
    return base_.load(relaxed) + slot * slot_bytes_;
  }

  // Written by the one thread that maps or unmaps. The release of base_ shows the other two to the
  // acquire in find().
  Atomic<std::byte*> base_{nullptr};
  Atomic<std::size_t> slots_{0};
  Atomic<std::size_t> stagger_lines_{1};
  const std::size_t slot_bytes_;
  Slab* older_ = nullptr;
  const SizeClass size_class_;
  bool advised_ = false;  // the kernel has marked all of its guards
};

}  // namespace weft::detail
