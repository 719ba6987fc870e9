// The blocks of job/, with their waits awaited. A block's node lives in the frame of one of these.
#include <weft/coro/blocks.hpp>

#include "coro/task_fiber.hpp"
#include "job/scope.hpp"
#include "job/suspension.hpp"
#include "job/timeout.hpp"

// GCC takes a coroutine's frame for a type that other files share, and warns of its local types.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wsubobject-linkage"
#endif

namespace weft::detail {

// These types are in the frames of coroutines that other files call, so they cannot be file-local.

/// Runs the block's own code, as Block::run() does.
struct CodeWait : Wait {
  CodeWait(Strand& runner, Block& node, BlockCode own_code, Scope* own_scope = nullptr) noexcept
      : strand{runner}, block{node}, code{own_code}, scope{own_scope} {}

  bool begin(Caller caller) noexcept {
    Frame frame{};
    block.run(strand, [&] { code.call(scope, frame); });
    if (frame.handle) frame.start(caller.driver, caller.handle, code.result);
    return static_cast<bool>(frame.handle);
  }

  void finish(Driver& driver) noexcept {
    block.run(strand, [&] { rethrow_any_error(driver); });
  }

  Strand& strand;
  Block& block;
  BlockCode code;
  Scope* scope;
};

struct ChildrenWait : Wait {
  explicit ChildrenWait(Node& parent) noexcept : node{parent} {}
  bool begin(Caller caller) { return begin_waiting_for_children(caller, room, node); }

  Node& node;
  Operation room;
};

/// It stays the same for as long as a Task lives.
Strand& current_strand() { return *this_thread().strand; }

/// Runs the block's own code to its end on the calling fiber.
struct CodeCall {
  void operator()() const {
    Frame frame{};
    code.call(nullptr, frame);
    if (frame.handle) run_task_in_place(frame, code.result);
  }

  BlockCode& code;
};

namespace {

Strand& strand_unless_cancelled() {
  Strand& strand = current_strand();
  throw_if_not(!notice_cancellation(strand));
  return strand;
}

Task<bool> plain_block_task(BlockCode code, std::uint32_t flags, const Context* context) {
  Strand& strand = current_strand();
  Block block{*strand.thread, Node::Kind::block};
  block.enter(strand, flags, context);
  co_await CodeWait{strand, block, code};
  if (block.had_children) co_await ChildrenWait{block};
  block.leave(strand);
  block.rethrow();
  co_return true;
}

Task<bool> deadline_task(BlockCode code, Nanos now, Nanos deadline) {
  Strand& strand = strand_unless_cancelled();
  if (deadline <= now) co_return false;
  Timeout timeout{*strand.thread, deadline};
  timeout.enter(strand);
  co_await CodeWait{strand, timeout, code};
  if (timeout.had_children) co_await ChildrenWait{timeout};
  co_return timeout.leave(strand);
}

}  // namespace

Task<bool> scope_task(BlockCode code, Supervised supervised) {
  Strand& strand = strand_unless_cancelled();
  const BorrowedScope node = borrow_scope(strand, supervised);
  node->enter(strand, 0);
  co_await CodeWait{strand, *node, code, node.get()};
  while (!node->try_close(*strand.thread)) co_await ChildrenWait{*node};
  node->leave(strand);
  node->destroy_possessions();
  node->rethrow();
  co_return true;
}

Task<bool> shield_task(BlockCode code) { return plain_block_task(code, Node::shielded, nullptr); }

Task<bool> context_task(BlockCode code, const Context& overlay) {
  Strand& strand = strand_unless_cancelled();
  const Context& outer = innermost_context(strand);
  if (!needs_new_fiber(strand, outer, overlay)) {
    const Context merged = outer + overlay;
    const TemporaryPin pin{strand, overlay};
    co_return co_await plain_block_task(code, 0, &merged);
  }
  CodeCall call{code};
  JobNode& job = start_call(*strand.thread, nullptr, overlay, Callback<>{&call});
  const Operation completion{&source_of<Completion>, &job, nullptr, job_completes};
  co_await OperationWait{completion, false};
  finish_call(strand, job);
  co_return true;
}

Task<bool> timeout_task(BlockCode code, Duration limit) {
  const Nanos now = now_on(this_thread_on_entry());
  return deadline_task(code, now, after(now, limit.count()));
}

Task<bool> timeout_task(BlockCode code, TimePoint deadline) {
  return deadline_task(code, now_on(this_thread_on_entry()), deadline.time_since_epoch().count());
}

Task<> suspension_task(void* slot, Callback<Suspension*> setup, bool cancellable) {
  Strand& strand = strand_unless_cancelled();
  Suspension& suspension = Suspension::set_up(strand, slot, setup);
  Operation resumption{&source_of<Suspension>, &suspension, nullptr, 0};
  const bool seen_before = strand.scope->has(CancelScope::seen);
  bool waited = Suspension::attempt(*strand.thread, resumption);
  if (!waited) waited = co_await UnthrowingWait{resumption, cancellable};
  throw_if_not(suspension.finish_wait(strand, waited || seen_before));
}

}  // namespace weft::detail

#pragma GCC diagnostic pop
