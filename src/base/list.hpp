// Intrusive lists. An element has `next` (and for List, `prev`) pointers, and is in one at a time.
#pragma once

#include <utility>

#include "base/peek.hpp"

namespace weft::detail {

/// First in, first out.
template <class T>
class Queue {
 public:
  bool empty() const noexcept { return head_ == nullptr; }
  /// The same from any thread, as a hint.
  bool looks_empty() const noexcept { return peek(head_) == nullptr; }
  T* front() const noexcept { return head_; }

  void push(T& element) noexcept {
    element.next = nullptr;
    (head_ == nullptr ? head_ : tail_->next) = &element;
    tail_ = &element;
  }

  /// push() and then pop(), for a queue that is not empty.
  void rotate(T& element) noexcept {
    element.next = nullptr;
    std::exchange(tail_, &element)->next = &element;
    head_ = head_->next;
  }

  /// Null when empty.
  T* pop() noexcept {
    T* const element = head_;
    if (element != nullptr) head_ = element->next;
    return element;
  }

 private:
  T* head_ = nullptr;
  T* tail_ = nullptr;  // meaningless when empty
};

/// Open at both ends and in the middle, in one word: the head's `prev` is the tail.
template <class T>
class List {
 public:
  bool empty() const noexcept { return head_ == nullptr; }
  T* front() const noexcept { return head_; }
  /// The same from any thread, as a hint.
  const T* peek_front() const noexcept { return peek(head_); }
  T* back() const noexcept { return empty() ? nullptr : head_->prev; }

  void push_back(T& element) noexcept {
    element.next = nullptr;
    if (empty()) {
      element.prev = head_ = &element;
      return;
    }
    element.prev = head_->prev;
    element.prev->next = head_->prev = &element;
  }

  void push_front(T& element) noexcept {
    element.next = head_;
    element.prev = empty() ? &element : head_->prev;
    if (!empty()) head_->prev = &element;
    head_ = &element;
  }

  void remove(T& element) noexcept {
    T* const next = element.next;
    T* const prev = element.prev;
    if (&element == head_) {
      head_ = next;
      if (next != nullptr) next->prev = prev;
    } else {
      prev->next = next;
      (next != nullptr ? next : head_)->prev = prev;
    }
  }

 private:
  T* head_ = nullptr;
};

}  // namespace weft::detail
