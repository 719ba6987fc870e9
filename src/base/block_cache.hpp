// One thread's recycled small allocations.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <new>

namespace weft::detail {

/// A block may be freed to another thread's cache than it came from.
class BlockCache {
 public:
  BlockCache() noexcept;

  void* allocate(std::size_t bytes) {
    if (bytes > largest) [[unlikely]]
      return ::operator new(bytes);
    Shelf& shelf = shelves_[shelf_of(bytes)];
    FreeBlock* const block = shelf.top;
    if (block == nullptr) [[unlikely]]
      return ::operator new((shelf_of(bytes) + 1) * step);
    shelf.top = block->next;
    ++shelf.room;
    return block;
  }

  void free(void* block, std::size_t bytes) noexcept {
    if (bytes > largest || shelves_[shelf_of(bytes)].room == 0) [[unlikely]] {
      return free_to_heap(block, bytes);
    }
    Shelf& shelf = shelves_[shelf_of(bytes)];
    shelf.top = new (block) FreeBlock{shelf.top};
    --shelf.room;
  }

  /// Gives everything back to the heap, and after a large burst from the heap to the OS.
  void flush() noexcept;

 private:
  static constexpr std::size_t step = 32;
  static constexpr std::size_t largest = 2048;
  static constexpr std::size_t shelf_of(std::size_t bytes) { return (bytes - 1) / step; }

  struct FreeBlock {
    FreeBlock* next;
  };
  struct Shelf {
    FreeBlock* top = nullptr;
    std::size_t room = 0;
  };

  void free_to_heap(void* block, std::size_t bytes) noexcept;

  std::array<Shelf, largest / step> shelves_;
  std::size_t freed_to_heap_ = 0;
};

}  // namespace weft::detail
