// Queues that fibers, threads and coroutines pass values through.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <iterator>
#include <optional>
#include <stdexcept>
#include <type_traits>
#include <utility>
#include <weft/base/export.hpp>
#include <weft/base/result.hpp>
#include <weft/sync/element.hpp>
#include <weft/wait/cancellation.hpp>
#include <weft/wait/operation.hpp>

namespace weft {

/// Thrown by a send to a closed channel.
class WEFT_API ChannelClosedError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The capacity of a channel whose sends never wait.
inline constexpr std::size_t unlimited = SIZE_MAX;

namespace detail {

class WEFT_API AnyChannel {
 public:
  /// `type` is null for elements that fit a Word.
  AnyChannel(std::size_t capacity, const ElementType* type);
  AnyChannel(const AnyChannel&) = delete;
  AnyChannel& operator=(const AnyChannel&) = delete;
  ~AnyChannel();

  // These two return false if the caller is cancelled.
  WEFT_HOT_API bool send(Word parcel);
  WEFT_HOT_API bool receive(Receipt&);
  WEFT_HOT_API bool try_send(Word parcel);
  WEFT_HOT_API void try_receive(Receipt&);

  bool close(std::exception_ptr cause) noexcept;
  bool is_closed() const noexcept;
  std::size_t size() const noexcept;
  std::size_t capacity() const noexcept;

  Operation send_operation(Word parcel) noexcept {
    return {send_source(), &state_, nullptr, static_cast<std::int64_t>(parcel)};
  }
  Operation receive_operation(Receipt& receipt) noexcept {
    return {receive_source(), &state_, &receipt, 0};
  }

 private:
  [[gnu::const]] static const Source* send_source() noexcept;
  [[gnu::const]] static const Source* receive_source() noexcept;

  Opaque<28> state_;
};

struct ChannelAccess {
  static AnyChannel& core_of(auto& channel) noexcept { return channel.core_; }
};

}  // namespace detail

/// A queue for any number of senders and receivers. Each element reaches one receiver, in order,
/// and waiters are served first come, first served. A send that throws leaves the value with its
/// caller. Destroying a channel that has waiters aborts with a message.
///
/// Elements are moved while the channel is locked, so T's move constructor, and the destructor of a
/// moved-from T, must not wait or use the same channel. If a move throws, the channel is unchanged.
template <class T>
class Channel {
  static_assert(std::is_object_v<T> && !std::is_const_v<T> && std::is_move_constructible_v<T>,
                "a Channel's elements must be movable objects; send a pointer to anything else");

 public:
  /// The type of its elements.
  using value_type = T;
  class Iterator;

  /// Holds up to `capacity` elements, and takes memory only as they come. With 0, each send waits
  /// for its receiver. Throws std::invalid_argument for a negative number that was converted.
  explicit Channel(std::size_t capacity = 0)
      : core_{capacity, detail::FitsWord<T> ? nullptr : &detail::ElementOf<T>::type} {}

  /// Waits until a receiver or the buffer takes `value`. Throws Cancelled or ChannelClosedError.
  void send(T&& value) { detail::throw_if_not(core_.send(detail::parcel_of(value))); }
  /// Sends a copy.
  void send(const T& value) { send(T(value)); }

  /// Sends if that needs no wait, and says whether it did. Throws ChannelClosedError.
  bool try_send(T&& value) { return core_.try_send(detail::parcel_of(value)); }
  /// Tries to send a copy.
  bool try_send(const T& value) { return try_send(T(value)); }

  /// Waits for the next element. Once the channel is closed and drained, it returns nothing, or
  /// rethrows the cause that close() was given. Throws Cancelled.
  std::optional<T> receive() {
    return take([&](detail::Receipt& receipt) { detail::throw_if_not(core_.receive(receipt)); });
  }

  /// The same, but returns nothing where receive() would wait, and ignores cancellation.
  std::optional<T> try_receive() {
    return take([&](detail::Receipt& receipt) { core_.try_receive(receipt); });
  }

  /// Refuses further sends. Buffered elements, and those of senders that already wait, can still be
  /// received. Returns false, and changes nothing, if it was closed before.
  bool close(std::exception_ptr cause = {}) noexcept { return core_.close(std::move(cause)); }

  /// Whether close() has been called. There may still be elements to receive.
  bool is_closed() const noexcept { return core_.is_closed(); }
  /// How many elements are buffered at this moment.
  std::size_t size() const noexcept { return core_.size(); }
  /// What the constructor was given.
  std::size_t capacity() const noexcept { return core_.capacity(); }

  /// Receives the first element of a loop that runs until the channel is closed and drained.
  Iterator begin() { return Iterator{*this}; }
  /// What an Iterator equals after the last element.
  Iterator end() noexcept { return {}; }

 private:
  friend struct detail::ChannelAccess;

  [[gnu::always_inline]] static std::optional<T> take(auto fill) {
    std::optional<T> element;
    detail::Receipt receipt;
    receipt.address_to(element);
    fill(receipt);
    receipt.unpack(element);
    return element;
  }

  detail::AnyChannel core_;
};

/// An input iterator that holds the element last received, which the loop may move from.
template <class T>
class Channel<T>::Iterator {
 public:
  using iterator_category = std::input_iterator_tag;
  using value_type = T;
  using difference_type = std::ptrdiff_t;
  using pointer = T*;
  using reference = T&;

  /// Equal to end().
  Iterator() = default;

  /// The element, which is valid until the next increment.
  T& operator*() const noexcept { return *element_; }
  /// Its address.
  T* operator->() const noexcept { return std::addressof(*element_); }

  /// Destroys the element, and receives the next.
  Iterator& operator++() {
    element_.reset();
    detail::Receipt receipt;
    receipt.address_to(element_);
    detail::throw_if_not(core_->receive(receipt));
    receipt.unpack(element_);
    return *this;
  }
  /// The same, with no copy of the old position.
  void operator++(int) { ++*this; }

  /// Tells only the end from the rest.
  bool operator==(const Iterator& other) const noexcept {
    return element_.has_value() == other.element_.has_value();
  }

 private:
  friend class Channel;
  explicit Iterator(Channel& channel) : core_{&channel.core_} { ++*this; }

  detail::AnyChannel* core_ = nullptr;
  mutable std::optional<T> element_;
};

}  // namespace weft
