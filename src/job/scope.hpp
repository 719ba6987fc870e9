#pragma once

#include <memory>
#include <weft/job/scope.hpp>

#include "job/block.hpp"

namespace weft::detail {

struct ScopeAccess {
  static Node& node_of(const Scope& scope) noexcept { return *scope.node_; }
};

/// A block that takes children from any thread, until it is closed.
struct ScopeNode final : Block, Scope {
  struct Possession {
    const void* object;
    void (*destroy)(const void*) noexcept;
    Possession* older;
  };

  ScopeNode(Thread& creator, Kind what) noexcept : Block{creator, what}, Scope{this} {}

  static void operator delete(void* node) noexcept {
    const Unobserved unobserved;  // its last user and whoever frees it are strangers
    ::operator delete(node);
  }

  /// A node that is ready for enter().
  static ScopeNode& obtain(Thread&, Kind);
  /// A closed node is not reused for a while, so that a late launch finds it and gets an error.
  static void recycle(Thread&, ScopeNode&) noexcept;

  /// Takes no more children, if it has none now.
  bool try_close(Thread& thread) noexcept {
    const Locked locked{thread.bias, lock};
    if (!observe_childless()) return false;
    set(finished);
    return true;
  }

  /// Waits for all children, and takes no more.
  void close(Strand& strand) noexcept {
    while (!try_close(*strand.thread)) wait_for_children(*strand.thread, *this, Cancellable::no);
  }

  void destroy_possessions() noexcept;

  Possession* possessions = nullptr;  // guarded by the lock
};

struct ScopeRecycler {
  void operator()(ScopeNode* node) const noexcept { ScopeNode::recycle(*strand.thread, *node); }
  Strand& strand;
};
using BorrowedScope = std::unique_ptr<ScopeNode, ScopeRecycler>;

inline BorrowedScope borrow_scope(Strand& strand, Supervised supervised) {
  const auto kind = supervised == Supervised::yes ? Node::Kind::supervisor : Node::Kind::scope;
  return {&ScopeNode::obtain(*strand.thread, kind), ScopeRecycler{strand}};
}

[[noreturn]] void throw_scope_finished();

}  // namespace weft::detail
