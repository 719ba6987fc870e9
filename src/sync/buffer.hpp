// Where a channel keeps its elements.
#pragma once

#include <cstddef>

namespace weft::detail {

/// A queue of raw cells, in a chain of chunks. It grows without moving any element, and reuses its
/// chunks, so it allocates only when it holds more than it has held before.
class Buffer {
 public:
  Buffer(std::size_t capacity, std::size_t cell_size, std::size_t alignment) noexcept;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  std::size_t size() const noexcept { return size_; }
  std::size_t capacity() const noexcept { return capacity_; }
  bool empty() const noexcept { return size_ == 0; }
  bool full() const noexcept { return size_ == capacity_; }

  /// The cell that push() will add. The buffer is not full. Throws std::bad_alloc.
  void* vacancy() {
    if (size_ == room_) [[unlikely]]
      grow();
    return back_;
  }

  void push() noexcept {
    ++size_;
    back_ += cell_size_;
    if (back_ == reinterpret_cast<std::byte*>(back_chunk_)) [[unlikely]]
      open_back_chunk();
  }

  /// Has `fill` make a new last element, unless there is no room or the chunks would change.
  [[gnu::always_inline]] bool push_within_chunk(auto fill) {
    if (full() || size_ == room_) [[unlikely]]
      return false;
    std::byte* const next = back_ + cell_size_;
    if (next == reinterpret_cast<std::byte*>(back_chunk_)) [[unlikely]]
      return false;
    fill(back_);
    ++size_;
    back_ = next;
    return true;
  }

  /// Has `drain` take the first element, unless there is none or the chunks would change.
  [[gnu::always_inline]] bool pop_within_chunk(auto drain) {
    if (empty()) [[unlikely]]
      return false;
    std::byte* const next = front_ + cell_size_;
    if (next == reinterpret_cast<std::byte*>(front_chunk_)) [[unlikely]]
      return false;
    drain(front_);
    --size_;
    front_ = next;
    return true;
  }

  void* front() const noexcept { return front_; }

  void pop() noexcept {
    --size_;
    front_ += cell_size_;
    if (front_ == reinterpret_cast<std::byte*>(front_chunk_)) [[unlikely]]
      close_front_chunk();
  }

 private:
  /// Lies right after its cells, so its address is also their end.
  struct Chunk {
    Chunk* next;
  };

  std::byte* cells_of(Chunk* chunk) const noexcept;
  void grow();
  void add_spare();
  void free(Chunk*) const noexcept;
  void open_back_chunk() noexcept;
  void close_front_chunk() noexcept;

  std::size_t size_ = 0;
  std::byte* front_ = nullptr;
  std::byte* back_ = nullptr;
  const std::size_t capacity_;
  const std::size_t cell_size_;
  // The cells of all chunks but one, since the elements need not begin where a chunk does.
  std::size_t room_ = 0;
  Chunk* front_chunk_ = nullptr;
  Chunk* back_chunk_ = nullptr;
  Chunk* spares_ = nullptr;
  const std::size_t chunk_cells_;
  const std::size_t alignment_;
};

}  // namespace weft::detail
