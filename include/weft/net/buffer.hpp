// The memory that socket calls read into and write from.
#pragma once

#include <concepts>
#include <cstddef>
#include <iterator>
#include <string_view>
#include <type_traits>

namespace weft {
namespace detail {

template <class T>
concept ByteLike = std::same_as<T, std::byte> || std::same_as<T, char> ||
    std::same_as<T, unsigned char> || std::same_as<T, signed char> || std::same_as<T, char8_t>;

template <class R>
using ByteOf = std::remove_pointer_t<decltype(std::data(std::declval<R&>()))>;

}  // namespace detail

namespace net {

/// A parameter that borrows bytes to fill: a span, array, vector or string of bytes or characters.
struct MutableBuffer {
  /// Any `length` bytes.
  MutableBuffer(void* start, std::size_t length) noexcept
      : data{static_cast<std::byte*>(start)}, size{length} {}
  /// The whole of a range, up to its size and not its capacity.
  template <class R>
  requires detail::ByteLike<detail::ByteOf<R>>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): a buffer is no range
  MutableBuffer(R&& bytes)
  noexcept : MutableBuffer{std::data(bytes), std::size(bytes)} {}

  std::byte* data;   ///< the first byte
  std::size_t size;  ///< in bytes
};

/// A parameter that borrows bytes to send: any of those, or text. A string literal counts without
/// its final zero.
struct ConstBuffer {
  /// Any `length` bytes.
  ConstBuffer(const void* start, std::size_t length) noexcept
      : data{static_cast<const std::byte*>(start)}, size{length} {}
  /// The whole of a range.
  template <class R>
  requires detail::ByteLike<std::remove_const_t<detail::ByteOf<R>>>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): a buffer is no range
  ConstBuffer(R&& bytes)
  noexcept : ConstBuffer{std::data(bytes), std::size(bytes)} {
    if constexpr (std::is_same_v<std::remove_extent_t<std::remove_reference_t<R>>, const char>) {
      if (bytes[size - 1] == '\0') --size;
    }
  }
  /// A C string, without its final zero.
  template <std::convertible_to<const char*> P>
  requires std::is_pointer_v<P> ConstBuffer(const P& text)
  noexcept : ConstBuffer{std::string_view{text}} {}

  const std::byte* data;  ///< the first byte
  std::size_t size;       ///< in bytes
};

}  // namespace net
}  // namespace weft
