// The young generation of free stacks.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "base/counter.hpp"
#include "stack/old_pool.hpp"
#include "stack/stack.hpp"

namespace weft::detail {

/// One for each thread, and touched by that thread only. Its owner calls flush() at the end.
class StackCache {
 public:
  static constexpr std::size_t default_capacity = 4;

  /// The stack that was used last. Throws a std::system_error that names the limit that was hit.
  Stack* take(SizeClass size_class) {
    Stack* stack = free_[size_class];
    if (stack == nullptr) [[unlikely]] {
      stack = refill(size_class);
    }
    free_[size_class] = stack->next;
    size_.subtract();
    return stack;
  }

  /// The caller may still be running on `stack`: it stays in this cache until the next call.
  void give(Stack* stack) noexcept {
    if (size() >= capacity_ || stacks_are_scarce.load(relaxed)) [[unlikely]] {
      make_room();
    }
    stack->idle_sweeps = 0;
    stack->next = free_[stack->size_class];
    free_[stack->size_class] = stack;
    size_.add();
  }

  /// Lets some other stacks of its size go before the one that was given last.
  void bury_newest(SizeClass size_class) noexcept;

  /// It grows from `stacks` to `largest` as it runs empty, since a crowd that came may come again.
  void set_capacity(std::size_t stacks, std::size_t largest = 0) noexcept {
    capacity_ = stacks;
    largest_capacity_ = std::max(stacks, largest);
  }

  /// Moves stacks that the last few sweeps all found unused to the old pool.
  void sweep() noexcept;

  /// Moves all stacks to the old pool.
  void flush() noexcept { shrink_to(0); }

  /// May be read from any thread.
  std::size_t size() const noexcept { return size_.get(); }

 private:
  Stack* refill(SizeClass size_class);
  void make_room() noexcept;
  void shrink_to(std::size_t stacks) noexcept;
  void give_away_from(Stack*& link) noexcept;

  Counter<std::size_t> size_;  // written by the owner only
  std::size_t capacity_ = default_capacity;
  std::size_t largest_capacity_ = default_capacity;
  std::array<Stack*, size_class_count> free_{};  // warmest first
};

}  // namespace weft::detail
