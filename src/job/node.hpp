// The job tree.
//
// A node's lock guards its flags, its waiters and its list of children. Locks are taken from parent
// to child only, and a node outlives its children, so a child may always read up the tree.
#pragma once

#include <cstdint>
#include <weft/base/result.hpp>

#include "job/context.hpp"
#include "wait/wait.hpp"

namespace weft::detail {

struct Node : CancelScope {
  enum class Kind : std::uint8_t {
    job,
    scope,
    supervisor,
    timeout,
    block,  // a shield, or a change of context
    root,   // of the scopes that one thread has made outside any job
  };

  // The flags.
  static constexpr std::uint32_t shielded =
      first_free_flag;  // the parent's cancellation stops here
  static constexpr std::uint32_t reached_child = first_free_flag
                                                 << 1;  // its cancellation disturbed a child job
  static constexpr std::uint32_t finished =
      first_free_flag << 2;  // a complete job, or a scope that takes no more children
  static constexpr std::uint32_t in_place = first_free_flag
                                            << 3;  // its parent waits for it as for a call

  Node(Thread& creator, Kind what) noexcept
      : CancelScope{.lock = BiasedLock{creator.bias, BiasedLock::Announced::no}}, kind{what} {}

  const Elements* elements() const noexcept { return ContextAccess::elements(*context).get(); }

  /// children.empty(), for an answer that users' code may act on. The lock is held.
  bool observe_childless() const noexcept {
    return announce_acquire_if(children.empty(), &children);
  }

  Node* parent;
  Node* next;  // these two are guarded by the parent's lock
  Node* prev;
  List<Node> children;
  const Context* context;
  [[no_unique_address]] WaitQueue waiters;
  Kind kind;
  bool had_children = false;  // only scopes get children from other strands than their own
};

/// Null in code that is in no job or scope.
inline Node* innermost_node(const Strand& strand) noexcept {
  return strand.scope == &no_scope ? nullptr : static_cast<Node*>(strand.scope);
}

/// The node of global_scope().
Node& global_node();

/// Adds `child` with `flags`, cancelled if its parent is. Returns false if the parent has finished.
[[gnu::always_inline]] inline bool link(Thread& thread, Node& parent, Node& child,
                                        std::uint32_t flags) noexcept {
  child.parent = &parent;
  const Locked locked{thread.bias, parent.lock};
  if (parent.has(Node::cancelled | Node::finished | Node::explored)) [[unlikely]] {
    if (parent.has(Node::finished)) return false;
    if (parent.has(Node::explored)) flags |= Node::explored;
    if (parent.has(Node::cancelled) && (flags & Node::shielded) == 0) {
      announce_acquire(&parent.flags);
      announce_release(&child.flags);
      flags |= Node::cancelled;
      if ((flags & Node::in_place) == 0) parent.set(Node::reached_child);
    }
  }
  child.flags.store(flags, relaxed);
  parent.children.push_back(child);
  parent.had_children = true;
  return true;
}

/// What a waiter at a node waits for, as its Operation::value.
enum NodeEvent : std::int64_t { job_completes, job_ends_badly, children_end };

/// Afterwards the parent may be gone.
[[gnu::always_inline]] inline void unlink(Thread& thread, Node& child, WakeList& woken) noexcept {
  Node& parent = *child.parent;
  const Locked locked{thread.bias, parent.lock};
  parent.children.remove(child);
  if (parent.children.empty()) {
    parent.waiters.claim_if(woken, [&](const Operation& wait) {
      return announce_acquire_if(wait.value == children_end, &parent.children);
    });
  }
}

/// Visits `root` and, where `enter(node)` returns true, that node's children, oldest first. The
/// node and all between it and `root` are locked during each call. It uses no recursion.
template <class Enter>
void walk(Thread& thread, Node& root, Enter enter) {
  Node* node = &root;
  while (true) {
    node->lock.lock(thread.bias);
    try {
      if (enter(*node) && !node->children.empty()) {
        node = node->children.front();
        continue;
      }
    } catch (...) {
      for (; node != &root; node = node->parent) node->lock.unlock(thread.bias);
      root.lock.unlock(thread.bias);
      throw;
    }
    for (; node != &root && node->next == nullptr; node = node->parent) {
      node->lock.unlock(thread.bias);
    }
    node->lock.unlock(thread.bias);
    if (node == &root) return;
    node = node->next;
    if (const Node* ahead = node->next) {  // in a crowd, each one's memory is cold
      __builtin_prefetch(ahead->next, 1);
      __builtin_prefetch(ahead->waiter.load(relaxed), 1);
    }
  }
}

/// Marks the whole subtree, and only then lets `woken` wake any of it.
void cancel(Thread&, Node&, WakeList& woken) noexcept;
void cancel(Thread&, Node&) noexcept;
/// Cancels the child jobs, but not the node, nor the blocks that its own code is in.
void cancel_child_jobs(Thread&, Node&) noexcept;

/// Whether the calling code is `node`'s own, or a descendant's.
bool is_inside(const Thread&, const Node& node) noexcept;

/// The base of a source whose Operation::object is a node of type N.
template <class N>
struct NodeSource {
  static constexpr bool awaits_children = true;

  static void withdraw(Thread& thread, WaitNode& waiting) noexcept {
    auto& node = *static_cast<N*>(waiting.operation->object);
    const Locked locked{thread.bias, node.lock};
    node.waiters.withdraw(waiting);
  }
};

/// Operation::value is children_end.
struct Childless : NodeSource<Node> {
  static constexpr const char* name = "children";

  static bool attempt(Thread& thread, Operation& operation) noexcept {
    auto& node = *static_cast<Node*>(operation.object);
    const Locked locked{thread.bias, node.lock};
    return node.observe_childless();
  }

  static bool enlist(Thread& thread, WaitNode& waiting) noexcept {
    auto& node = *static_cast<Node*>(waiting.operation->object);
    const Locked locked{thread.bias, node.lock};
    if (node.children.empty()) return false;
    node.waiters.push(waiting);
    return true;
  }
};

/// Returns false if the caller was cancelled first.
bool wait_for_children(Thread&, Node&, Cancellable) noexcept;

}  // namespace weft::detail
