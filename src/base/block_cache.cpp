#include "base/block_cache.hpp"

#include <malloc.h>

#include <utility>

#include "base/tsan.hpp"

extern "C" [[gnu::weak]] void __asan_init();  // NOLINT(bugprone-reserved-identifier)

namespace weft::detail {
namespace {

constexpr std::size_t bytes_per_shelf = 4 << 20;
constexpr std::size_t burst_worth_trimming = 8 << 20;

}  // namespace

BlockCache::BlockCache() noexcept {
  // A sanitizer has to see each block end, or it misses uses after free and invents races.
  if (__asan_init != nullptr || under_tsan()) return;
  for (std::size_t i = 0; i < shelves_.size(); ++i) {
    shelves_[i].room = bytes_per_shelf / ((i + 1) * step);
  }
}

void BlockCache::free_to_heap(void* block, std::size_t bytes) noexcept {
  const Unobserved unobserved;  // dropping the last reference to a job is no hand-off
  ::operator delete(block);
  freed_to_heap_ += bytes;
}

void BlockCache::flush() noexcept {
  for (Shelf& shelf : shelves_) {
    for (; shelf.top != nullptr; ++shelf.room) {
      ::operator delete(std::exchange(shelf.top, shelf.top->next));
    }
  }
  if (std::exchange(freed_to_heap_, 0) > burst_worth_trimming) malloc_trim(0);
}

}  // namespace weft::detail
