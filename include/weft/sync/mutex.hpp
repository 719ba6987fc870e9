// Locks that suspend a fiber, where the standard ones would block its worker.
#pragma once

#include <weft/base/export.hpp>
#include <weft/base/result.hpp>
#include <weft/wait/operation.hpp>

namespace weft {

class Mutex;
class SharedMutex;

namespace detail {
// A wait for one of these must have no other source, and must not be cancellable.
WEFT_API Operation lock_operation(Mutex&) noexcept;
WEFT_API Operation lock_operation(SharedMutex&) noexcept;
WEFT_API Operation shared_lock_operation(SharedMutex&) noexcept;
}  // namespace detail

/// Like std::mutex, but it belongs to a fiber, coroutine or plain thread, which may wait while it
/// holds it. A newcomer may get in ahead of waiters, but starves none. Nothing here is a
/// cancellation point. Destroying it while it has waiters aborts with a message.
class WEFT_API Mutex {
 public:
  constexpr Mutex() noexcept = default;
  Mutex(const Mutex&) = delete;
  Mutex& operator=(const Mutex&) = delete;
  ~Mutex();

  /// Throws std::logic_error if the caller holds it already.
  WEFT_HOT_API void lock();
  /// Fails if it is held, even by the caller, or is being kept for a waiter.
  [[nodiscard]] WEFT_HOT_API bool try_lock() noexcept;
  /// Throws std::logic_error unless the caller holds it.
  WEFT_HOT_API void unlock();

 private:
  friend detail::Operation detail::lock_operation(Mutex&) noexcept;

  detail::Opaque<8> state_;
};

/// Like std::shared_mutex, with the ownership of a Mutex. Waiters are served in order of arrival,
/// so neither side starves, and a reader that locks it again may deadlock behind a writer.
class WEFT_API SharedMutex {
 public:
  constexpr SharedMutex() noexcept = default;
  SharedMutex(const SharedMutex&) = delete;
  SharedMutex& operator=(const SharedMutex&) = delete;
  ~SharedMutex();

  /// Throws std::logic_error if the caller is the writer already.
  WEFT_HOT_API void lock();
  /// Fails if anybody holds it.
  [[nodiscard]] WEFT_HOT_API bool try_lock() noexcept;
  /// Throws std::logic_error unless the caller is the writer.
  WEFT_HOT_API void unlock();

  /// Throws std::logic_error if the caller is the writer.
  WEFT_HOT_API void lock_shared();
  /// Fails if a writer holds it or waits for it.
  [[nodiscard]] WEFT_HOT_API bool try_lock_shared() noexcept;
  /// Throws std::logic_error if there is no reader.
  WEFT_HOT_API void unlock_shared();

 private:
  friend detail::Operation detail::lock_operation(SharedMutex&) noexcept;
  friend detail::Operation detail::shared_lock_operation(SharedMutex&) noexcept;

  detail::Opaque<8> state_;
};

}  // namespace weft
