// Carrying a channel's elements through the library, which knows no types.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <exception>
#include <memory>
#include <new>
#include <optional>
#include <type_traits>
#include <utility>

namespace weft::detail {

using Word = std::uint64_t;

/// Such elements travel as a Word, and the library calls no code of theirs.
template <class T>
concept FitsWord = std::is_trivially_copyable_v<T> && sizeof(T) <= sizeof(Word);

/// How to move any other element.
struct ElementType {
  std::size_t size;
  std::size_t alignment;
  void (*move_to_cell)(void* cell, void* element);
  void (*move_to_optional)(void* optional, void* element);
  void (*destroy)(void* element) noexcept;  // null if there is nothing to do
};

template <class T>
struct ElementOf {
  static T&& at(void* element) noexcept { return std::move(*static_cast<T*>(element)); }
  static void move_to_cell(void* cell, void* element) { ::new (cell) T(at(element)); }
  static void move_to_optional(void* optional, void* element) {
    static_cast<std::optional<T>*>(optional)->emplace(at(element));
  }
  static void destroy(void* element) noexcept { static_cast<T*>(element)->~T(); }

  static constexpr ElementType type{sizeof(T), alignof(T), move_to_cell, move_to_optional,
                                    std::is_trivially_destructible_v<T> ? nullptr : destroy};
};

/// What a send gives the library: the element itself as a Word, or else its address.
template <class T>
Word parcel_of(T& element) noexcept {
  if constexpr (FitsWord<T>) {
    Word word = 0;
    std::memcpy(&word, std::addressof(element), sizeof(T));
    return word;
  } else {
    return reinterpret_cast<std::uintptr_t>(std::addressof(element));
  }
}

/// What a receive gets. It holds all that the receiver needs, since the channel may be gone by the
/// time that it wakes.
struct Receipt {
  /// The element will arrive in `destination`, which is empty.
  template <class T>
  void address_to(std::optional<T>& destination) noexcept {
    if constexpr (!FitsWord<T>) optional = &destination;
  }

  /// Completes `destination`, or rethrows the cause that the channel was closed with.
  template <class T>
  void unpack(std::optional<T>& destination) {
    if (!filled) [[unlikely]] {
      if (cause) std::rethrow_exception(std::exchange(cause, nullptr));
    } else if constexpr (FitsWord<T>) {
      std::array<std::byte, sizeof(T)> bytes;
      std::memcpy(bytes.data(), &word, sizeof(T));
      destination.emplace(std::bit_cast<T>(bytes));
    }
  }

  union {
    Word word = 0;
    void* optional;
  };
  bool filled = false;
  std::exception_ptr cause;
};

}  // namespace weft::detail
