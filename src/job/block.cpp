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

}  // namespace

bool needs_new_fiber(const Strand& strand, const Context& outer, const Context& overlay) noexcept {
  if (strand.is_thread()) return overlay.dispatcher() != nullptr || overlay.stack_size() != 0;
  return (overlay.dispatcher() != nullptr && overlay.dispatcher() != outer.dispatcher()) ||
         overlay.stack_size() > stack_bytes(static_cast<const Fiber&>(strand).size_class);
}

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
  const Context& outer = innermost_context(strand);
  if (needs_new_fiber(strand, outer, overlay)) return call_on_new_fiber(strand, overlay, block);
  throw_if_not(!notice_cancellation(strand));
  const Context merged = outer + overlay;
  const TemporaryPin pin{strand, overlay};
  run_in_place(strand, 0, &merged, block);
}

}  // namespace weft::detail
