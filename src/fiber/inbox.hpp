// Pinned work that other threads have woken.
#pragma once

#include "base/atomic.hpp"
#include "base/list.hpp"

namespace weft::detail {

/// Any thread pushes, and one takes everything at once.
template <class T>
class Inbox {
 public:
  /// Returns true if it was empty, and so the owner may be asleep.
  bool push(T& element) noexcept {
    T* newest = newest_.load(relaxed);
    do {
      element.next = newest;
    } while (!newest_.compare_exchange_weak(newest, &element, seq_cst, relaxed));
    return newest == nullptr;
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
