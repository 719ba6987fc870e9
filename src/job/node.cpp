#include "job/node.hpp"

namespace weft::detail {
namespace {

/// Returns whether the node's children have yet to be cancelled. It and its parent are locked.
bool cancel_one(Node& node, WakeList& woken) noexcept {
  if (node.has(Node::cancelled | Node::finished)) return false;
  announce_release(&node.flags);
  node.set(Node::cancelled);
  Waiter* const waiter = node.waiter.load(acquire);
  if (waiter != nullptr && waiter->claim_as_cancelled(static_cast<CancelScope*>(&node))) {
    __builtin_prefetch(waiter->work, 1);
    woken.add(*waiter);
  }
  return true;
}

bool pass_cancellation_to(Node& child, WakeList& woken) noexcept {
  if (child.has(Node::shielded | Node::finished)) return false;
  if (!child.has(Node::in_place)) child.parent->set(Node::reached_child);
  return cancel_one(child, woken);
}

}  // namespace

void cancel(Thread& thread, Node& root, WakeList& woken) noexcept {
  walk(thread, root, [&](Node& node) {
    return &node == &root ? cancel_one(node, woken) : pass_cancellation_to(node, woken);
  });
}

void cancel(Thread& thread, Node& root) noexcept {
  WakeList woken{thread};
  cancel(thread, root, woken);
}

void cancel_child_jobs(Thread& thread, Node& root) noexcept {
  WakeList woken{thread};
  walk(thread, root, [&](Node& node) {
    if (&node == &root) return true;
    if (node.parent != &root) return pass_cancellation_to(node, woken);
    const bool part_of_the_block = node.has(Node::in_place) && root.parent != nullptr;
    return !part_of_the_block && cancel_one(node, woken);
  });
}

bool is_inside(const Thread& thread, const Node& node) noexcept {
  const Node* here = innermost_node(*thread.strand);
  while (here != nullptr && here != &node && here != node.parent) here = here->parent;
  return here == &node;
}

bool wait_for_children(Thread& thread, Node& node, Cancellable cancellable) noexcept {
  Operation operation{nullptr, &node, nullptr, children_end};
  return wait_for<Childless>(thread, operation, cancellable);
}

}  // namespace weft::detail
