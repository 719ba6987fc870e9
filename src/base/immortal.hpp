#pragma once

#include <cstddef>
#include <new>

namespace weft::detail {

/// The one T of the process, built on first use and never destroyed: workers and the destructors
/// of globals may still use it while the process exits.
template <class T>
T& immortal() {
  alignas(T) static std::byte storage[sizeof(T)];
  static T* const instance = new (storage) T();
  return *instance;
}

}  // namespace weft::detail
