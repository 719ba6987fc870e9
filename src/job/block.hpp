// A node whose code runs in its parent's strand: a scope, timeout, shield or change of context.
#pragma once

#include <exception>
#include <utility>
#include <weft/wait/cancellation.hpp>

#include "job/node.hpp"
#include "job/thread_jobs.hpp"

namespace weft::detail {

struct Block : Node {
  using Node::Node;

  /// Makes this the strand's innermost node. A null `own_context` inherits the parent's.
  [[gnu::always_inline]] void enter(Strand& strand, std::uint32_t own_flags,
                                    const Context* own_context = nullptr) {
    Thread& thread = *strand.thread;
    outer = strand.scope;
    Node& above = outer == &no_scope ? thread_root(thread) : static_cast<Node&>(*outer);
    context = own_context != nullptr ? own_context : above.context;
    unwinding = exceptions_in_flight(thread);
    unwound = false;
    waiter.store(&strand.waiter, relaxed);
    if (unwinding > outer->unwinding) own_flags |= shielded;
    link(thread, above, *this, own_flags | in_place);
    strand.scope = this;
  }

  /// Calls the block's own code. If that throws, everything inside is cancelled.
  template <class Code>
  [[gnu::always_inline]] void run(Strand& strand, Code code) noexcept {
    std::exception_ptr error;
    try {
      return code();
    } catch (const Cancelled&) {
      unwound = true;
    } catch (...) {
      error = std::current_exception();
    }
    if (error && !fail(*strand.thread, error)) report_failure(elements(), error);
    cancel(*strand.thread, *this);
  }

  /// Keeps the first failure, and cancels the block. Returns false for a later, different one.
  bool fail(Thread&, const std::exception_ptr& error) noexcept;

  /// Waits for what the block's own code has spawned.
  void drain(Strand& strand) noexcept {
    if (had_children) wait_for_children(*strand.thread, *this, Cancellable::no);
  }

  /// Once it has no children.
  [[gnu::always_inline]] void leave(Strand& strand) noexcept {
    Thread& thread = *strand.thread;
    strand.scope = outer;
    {
      WakeList woken{thread};
      unlink(thread, *this, woken);
    }
    if (has(seen | reached_child) && !has(shielded)) [[unlikely]]
      notice_cancellation(strand);
  }

  /// After leave(): throws unless the block and all its children ended well.
  [[gnu::always_inline]] void rethrow() {
    if (failure) [[unlikely]]
      std::rethrow_exception(std::exchange(failure, nullptr));
    throw_if_not(!unwound && !has(reached_child));
  }

  CancelScope* outer;
  std::exception_ptr failure;  // guarded by the lock
  bool unwound;                // its own code ended with Cancelled
};

inline const Context& innermost_context(const Strand& strand) {
  const Node* const node = innermost_node(strand);
  return node != nullptr ? *node->context : default_context();
}

/// Whether a block with `overlay` cannot run in place.
bool needs_new_fiber(const Strand&, const Context& outer, const Context& overlay) noexcept;

/// Keeps a migrating fiber on its thread for one block.
class TemporaryPin {
 public:
  TemporaryPin(Strand& strand, const Context& overlay) noexcept {
    if (strand.is_thread() || !ContextAccess::says_pinned(overlay)) return;
    auto& fiber = static_cast<Fiber&>(strand);
    if (fiber.pinned) return;
    fiber_ = &fiber;
    fiber.set_pinned(true);
  }
  TemporaryPin(const TemporaryPin&) = delete;
  TemporaryPin& operator=(const TemporaryPin&) = delete;
  ~TemporaryPin() {
    if (fiber_ == nullptr) return;
    if (fiber_->resident) fiber_->home->unsettle(*fiber_);
    fiber_->set_pinned(false);
  }

 private:
  Fiber* fiber_ = nullptr;
};

}  // namespace weft::detail
