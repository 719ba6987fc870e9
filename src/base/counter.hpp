#pragma once

#include "base/atomic.hpp"

namespace weft::detail {

/// A number that any thread may peek at. It orders nothing, and costs what a plain integer does. So
/// add() and subtract() need one writer at a time.
template <class T>
class Counter {
 public:
  T get() const noexcept { return value_.load(relaxed); }
  /// For a reader that came by this object without synchronising with its construction.
  __attribute__((no_sanitize("thread"))) T peek() const noexcept {
    return __atomic_load_n(reinterpret_cast<const T*>(&value_), __ATOMIC_RELAXED);
  }
  void set(T value) noexcept { value_.store(value, relaxed); }
  void add(T amount = 1) noexcept { set(get() + amount); }
  void subtract(T amount = 1) noexcept { set(get() - amount); }

 private:
  Atomic<T> value_{T{}};
};

}  // namespace weft::detail
