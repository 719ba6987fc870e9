#pragma once

#include <atomic>
#include <cstdint>
#include <weft/base/export.hpp>

namespace weft {

namespace detail {

struct LocalKey {
  void* (*create)();
  void (*destroy)(void*) noexcept;
  // Set under a lock by its first user, and cleared by the FiberLocal's destructor. It orders
  // nothing.
  std::atomic<std::uint64_t> id{0};
};

WEFT_HOT_API void* local_value(LocalKey&);
WEFT_API void retire_local(LocalKey&) noexcept;

}  // namespace detail

/// A thread_local for fibers. Each fiber has its own T, value-initialised on first use and
/// destroyed on that fiber when it ends, where the destructor may wait. Children do not inherit it.
/// On a plain thread it acts as a thread_local.
template <class T>
class FiberLocal {
 public:
  /// Makes no value yet.
  constexpr FiberLocal() noexcept = default;
  FiberLocal(const FiberLocal&) = delete;
  FiberLocal& operator=(const FiberLocal&) = delete;
  /// Values that exist stay until their fibers end.
  ~FiberLocal() { detail::retire_local(key_); }

  /// The calling fiber's value.
  T& operator*() { return *operator->(); }
  /// Its address.
  T* operator->() { return static_cast<T*>(detail::local_value(key_)); }

 private:
  static void* create() { return new T(); }
  static void destroy(void* value) noexcept { delete static_cast<T*>(value); }

  detail::LocalKey key_{create, destroy};
};

}  // namespace weft
