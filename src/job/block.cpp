#include "job/block.hpp"

#include <weft/job/scope.hpp>

#include "job/job.hpp"

namespace weft::detail {
namespace {

void run_in_place(Strand& strand, std::uint32_t flags, const Context* context, Callback<> code) {
  Block block{*strand.thread, Node::Kind::block};
  block.enter(strand, flags, context);
  block.run(strand, code);
  block.drain(strand);
  block.leave(strand);
  block.rethrow();
}

bool needs_new_fiber(const Strand& strand, const Context& outer, const Context& overlay) noexcept {
  if (strand.is_thread()) return overlay.dispatcher() != nullptr || overlay.stack_size() != 0;
  return (overlay.dispatcher() != nullptr && overlay.dispatcher() != outer.dispatcher()) ||
         overlay.stack_size() > stack_bytes(static_cast<const Fiber&>(strand).size_class);
}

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

}  // namespace

bool Block::fail(Thread& thread, const std::exception_ptr& error) noexcept {
  {
    const Locked locked{thread.bias, lock};
    if (failure) return failure == error;
    failure = error;
  }
  cancel(thread, *this);
  return true;
}

void run_shielded(Callback<> block) {
  run_in_place(*this_thread_on_entry().strand, Node::shielded, nullptr, block);
}

void run_with_context(const Context& overlay, Callback<> block) {
  Strand& strand = *this_thread_on_entry().strand;
  const Node* const node = innermost_node(strand);
  const Context& outer = node != nullptr ? *node->context : default_context();
  if (needs_new_fiber(strand, outer, overlay)) return call_on_new_fiber(strand, overlay, block);
  throw_if_not(!notice_cancellation(strand));
  const Context merged = outer + overlay;
  const TemporaryPin pin{strand, overlay};
  run_in_place(strand, 0, &merged, block);
}

}  // namespace weft::detail
