#pragma once

namespace weft::detail {

/// Reads a word that its owner may be writing, for a report that can bear a stale answer. The owner
/// pays nothing for being watched, and the sanitizers are not told.
template <class T>
__attribute__((no_sanitize("address", "thread"))) T peek(const T& word) noexcept {
  return *static_cast<const volatile T*>(&word);
}

}  // namespace weft::detail
