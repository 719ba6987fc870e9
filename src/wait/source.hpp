// What a thing that can be waited for has to offer.
//
// A source is a type with these static members:
//
//   name                       what reports say that the waiter waits for
//   attempt(thread, operation) does the operation now if it can, and says whether it did
//   enlist(thread, node)       keeps the node, or returns false if attempt() might now succeed
//   withdraw(thread, node)     forgets an enlisted node; the waiter calls it unless the node won
//
// When the source becomes ready it claims a node, does that node's operation for it, and wakes its
// waiter; or it claims the node with outcome_retry, and the waiter attempts again. A source has no
// code for cancellation or timeouts.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <weft/wait/operation.hpp>

#include "base/list.hpp"
#include "wait/sleep.hpp"

namespace weft::detail {

/// A waiter's place at one source. It lives with the waiter.
struct WaitNode {
  WaitNode* next;
  WaitNode* prev;
  Waiter* waiter;
  Operation* operation;
  Outcome index;
  bool listed;
  alignas(void*) std::byte scratch[32];  // for sources that keep more than a list

  [[nodiscard]] bool claim() noexcept { return waiter->claim(index); }
};

/// A source's waiters, first come, first served. Its owner's lock guards it. Zero bytes are empty.
class WaitQueue {
 public:
  bool empty() const noexcept { return nodes_.empty(); }
  WaitNode* front() const noexcept { return nodes_.front(); }

  void push(WaitNode& node) noexcept {
    node.listed = true;
    nodes_.push_back(node);
  }

  /// For a waiter that was woken in vain, and keeps its place.
  void push_front(WaitNode& node) noexcept {
    node.listed = true;
    nodes_.push_front(node);
  }

  void withdraw(WaitNode& node) noexcept {
    if (node.listed) {
      nodes_.remove(node);
    } else {
      --leaving_;
    }
  }

  /// Removes `node`, and returns whether its waiter is now the caller's to wake.
  [[nodiscard]] bool claim(WaitNode& node) noexcept {
    nodes_.remove(node);
    if (node.claim()) [[likely]]
      return true;
    node.listed = false;
    ++leaving_;
    return false;
  }

  /// Has a claimed node attempt its operation again, once the caller has woken it.
  void send_back(WaitNode& node) noexcept {
    node.waiter->change_to_retry();
    node.listed = false;
    ++leaving_;
  }

  /// Whether any waiter but `node`'s own could still be claimed here.
  bool has_peer_for(const WaitNode& node) const noexcept {
    for (const WaitNode* other = front(); other != nullptr; other = other->next) {
      if (other->waiter != node.waiter && other->waiter->is_open()) return true;
    }
    return false;
  }

  /// The longest-waiting node that could still be claimed, or null.
  [[gnu::always_inline]] WaitNode* claim_first() noexcept {
    while (WaitNode* node = front()) {
      if (claim(*node)) return node;
    }
    return nullptr;
  }

  void claim_all(WakeList& woken) noexcept {
    while (WaitNode* node = claim_first()) woken.add(*node->waiter);
  }

  /// Claims those whose operation `is_ready` accepts.
  template <class Predicate>
  [[gnu::always_inline]] void claim_if(WakeList& woken, Predicate is_ready) noexcept {
    for (WaitNode* next = front(); next != nullptr;) {
      WaitNode& node = *std::exchange(next, next->next);
      if (is_ready(*node.operation) && claim(node)) woken.add(*node.waiter);
    }
  }

  /// For destructors: aborts, naming `owner`, if any waiter will still come back here.
  void expect_no_waiters(std::string_view owner) const noexcept {
    if (!empty() || leaving_ != 0) destroyed_with_waiters(owner);
  }

  [[noreturn]] static void destroyed_with_waiters(std::string_view owner) noexcept;

 private:
  List<WaitNode> nodes_;
  std::uint32_t leaving_ = 0;  // removed by a claim that lost, and yet to withdraw
};

}  // namespace weft::detail
