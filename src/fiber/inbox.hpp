// Pinned work that other threads have woken.
#pragma once

#include "base/atomic.hpp"
#include "base/list.hpp"

namespace weft::detail {

/// Any thread pushes, and one takes everything at once.
template <class T>
class Inbox {
 public:
  /// Adds a chain that leads from `newest` to `oldest`, which may be the same. Returns true if it
  /// was empty, and so the owner may be asleep.
  bool push(T& newest, T& oldest) noexcept {
    T* before = newest_.load(relaxed);
    do {
      oldest.next = before;
    } while (!newest_.compare_exchange_weak(before, &newest, seq_cst, relaxed));
    return before == nullptr;
  }

  bool empty() const noexcept { return newest_.load(seq_cst) == nullptr; }

  /// Appends everything to `queue`, oldest first.
  void move_to(Queue<T>& queue) noexcept {
    if (empty()) return;
    T* oldest = nullptr;
    for (T* element = newest_.exchange(nullptr, acquire); element != nullptr;) {
      T* const older = element->next;
      element->next = oldest;
      oldest = element;
      element = older;
    }
    while (oldest != nullptr) {
      T* const newer = oldest->next;
      queue.push(*oldest);
      oldest = newer;
    }
  }

 private:
  // A push publishes its element to the owner's exchange. It is seq_cst, like empty(), because it
  // is the condition that the owner's Parker sleeps on.
  Atomic<T*> newest_{nullptr};
};

}  // namespace weft::detail
