#include "sync/buffer.hpp"

#include <algorithm>
#include <new>
#include <utility>
#include <weft/sync/channel.hpp>

namespace weft::detail {
namespace {

constexpr std::size_t smallest_chunk = 128;
constexpr std::size_t largest_chunk = 1024;
// An unlimited channel gives back what a burst took beyond this.
constexpr std::size_t most_idle_bytes = 1 << 20;

std::size_t cells_for_chunk(std::size_t capacity, std::size_t cell_size) noexcept {
  return std::clamp(capacity, std::max<std::size_t>(smallest_chunk / cell_size, 1),
                    std::max<std::size_t>(largest_chunk / cell_size, 1));
}

}  // namespace

Buffer::Buffer(std::size_t capacity, std::size_t cell_size, std::size_t alignment) noexcept
    : capacity_{capacity},
      cell_size_{(cell_size + alignof(Chunk) - 1) / alignof(Chunk) * alignof(Chunk)},
      chunk_cells_{cells_for_chunk(capacity, cell_size_)},
      alignment_{std::max(alignment, alignof(Chunk))} {}

Buffer::~Buffer() {
  for (Chunk* chain : {front_chunk_, spares_}) {
    while (chain != nullptr) free(std::exchange(chain, chain->next));
  }
}

std::byte* Buffer::cells_of(Chunk* chunk) const noexcept {
  return reinterpret_cast<std::byte*>(chunk) - chunk_cells_ * cell_size_;
}

void Buffer::grow() {
  if (back_chunk_ == nullptr) {
    add_spare();
    front_chunk_ = back_chunk_ = std::exchange(spares_, nullptr);
    front_ = back_ = cells_of(back_chunk_);
  }
  add_spare();
  room_ += chunk_cells_;
}

void Buffer::add_spare() {
  const std::size_t bytes = chunk_cells_ * cell_size_;
  void* const cells = ::operator new (bytes + sizeof(Chunk), std::align_val_t{alignment_});
  spares_ = new (static_cast<std::byte*>(cells) + bytes) Chunk{spares_};
}

void Buffer::free(Chunk* chunk) const noexcept {
  ::operator delete (cells_of(chunk), std::align_val_t{alignment_});
}

void Buffer::open_back_chunk() noexcept {
  Chunk* const chunk = std::exchange(spares_, spares_->next);
  chunk->next = nullptr;
  back_chunk_->next = chunk;
  back_chunk_ = chunk;
  back_ = cells_of(chunk);
}

void Buffer::close_front_chunk() noexcept {
  Chunk* const chunk = std::exchange(front_chunk_, front_chunk_->next);
  front_ = cells_of(front_chunk_);
  const std::size_t idle_cells = room_ - size_;
  if (capacity_ == unlimited && idle_cells > chunk_cells_ &&
      idle_cells * cell_size_ > most_idle_bytes) {
    room_ -= chunk_cells_;
    free(chunk);
  } else {
    chunk->next = std::exchange(spares_, chunk);
  }
}

}  // namespace weft::detail
