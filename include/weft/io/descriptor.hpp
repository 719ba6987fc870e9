// Waiting for any file descriptor.
#pragma once

#include <utility>
#include <weft/io/call.hpp>

namespace weft {

class Descriptor;

namespace detail {
WEFT_API VoidCall readable_call(int fd, ErrorSink) noexcept;
WEFT_API VoidCall writable_call(int fd, ErrorSink) noexcept;
inline Handle handle_of(const Descriptor&) noexcept;
}  // namespace detail

/// Owns a file descriptor. Move-only. Closing it wakes whoever waits for it with an error, and no
/// call of weft's ever reaches a later descriptor with the same number.
class WEFT_API Descriptor {
 public:
  /// A closed one.
  Descriptor() noexcept = default;
  /// Takes over `fd`. Throws std::system_error if that is not an open descriptor.
  explicit Descriptor(int fd);
  /// Leaves `other` closed. Unlike close(), it must not overlap other calls on `other`.
  Descriptor(Descriptor&& other) noexcept : handle_{std::exchange(other.handle_, {})} {}
  /// Also closes the old descriptor.
  Descriptor& operator=(Descriptor&& other) noexcept {
    Descriptor taken{std::move(other)};
    std::swap(handle_, taken.handle_);
    return *this;
  }
  ~Descriptor() {
    if (handle_.fd >= 0) close();
  }

  /// Any thread may call it, more than once, and during other calls. It never suspends.
  void close() noexcept;
  /// Like close(), but the descriptor stays open and is the caller's. Returns -1 if it was closed.
  [[nodiscard]] int release() noexcept;

  /// The descriptor's number, or -1 once it is closed.
  int native_handle() const noexcept;
  /// False once it is closed, released or moved from.
  bool is_open() const noexcept { return native_handle() >= 0; }

 private:
  friend detail::Handle detail::handle_of(const Descriptor&) noexcept;
  detail::Handle handle_;
};

inline detail::Handle detail::handle_of(const Descriptor& owner) noexcept { return owner.handle_; }

/// Waits until a read from `fd` would not block: it has data, has ended or has failed. Unless a
/// Descriptor owns `fd`, keep it open until this returns.
inline void wait_readable(int fd, ErrorSink error = {}) {
  detail::complete(detail::readable_call(fd, error));
}

/// The same for a write.
inline void wait_writable(int fd, ErrorSink error = {}) {
  detail::complete(detail::writable_call(fd, error));
}

/// A clause of select() that calls `handler()` where wait_readable() would return.
template <class F>
[[nodiscard]] auto on_readable(int fd, F handler) {
  return detail::CallClause{detail::readable_call(fd, {}), std::move(handler)};
}

/// A clause of select() that calls `handler()` where wait_writable() would return.
template <class F>
[[nodiscard]] auto on_writable(int fd, F handler) {
  return detail::CallClause{detail::writable_call(fd, {}), std::move(handler)};
}

}  // namespace weft
