// RawFiber needs no scheduler, but shares the stacks and the signal stack of its thread.
#include "weft/context/raw_fiber.hpp"

#include <fmt/format.h>

#include <array>
#include <exception>
#include <new>
#include <stdexcept>

#include "base/check.hpp"
#include "context/switch.hpp"
#include "fiber/thread.hpp"

namespace weft::detail {
namespace {

// Lives in its stack's record. A switch touches the first two cache lines only.
struct RawRecord : RawState {
  bool keep_float_modes = true;
  std::uint8_t name_size = 0;
  unsigned unwinds_thrown = 0;
  const CancelScope* scope = nullptr;  // the resumer's innermost
  ExecutionContext resumer;
  ExecutionContext own;
  RawBody body = nullptr;
  void* argument = nullptr;
  std::exception_ptr failure;
  std::array<char, 64> name;
};

static_assert(sizeof(RawRecord) <= Stack::record_bytes);

// It names its fiber, since it may be thrown on the stack of another that the fiber has resumed.
struct RawUnwind {
  const RawState* target;
};

RawRecord& record_of(void* state) noexcept {
  return static_cast<RawRecord&>(*static_cast<RawState*>(state));
}

std::string_view name_of_raw(const Stack& stack) noexcept {
  const auto& record = *static_cast<const RawRecord*>(stack.record());
  return {record.name.data(), record.name_size};
}

// Every path ends in a tail call, so that the switch back returns straight to the user's code.
template <MachineSwitch* keeping, MachineSwitch* bare>
[[gnu::always_inline]] inline void* transfer(const Thread& thread, const RawRecord& record,
                                             ExecutionContext& from, ExecutionContext& to,
                                             void* message) noexcept {
  const bool keep = record.keep_float_modes;
  swap_thread_state(thread.slots, from, to);
  if (thread.slots.hooked) [[unlikely]] {
    return switch_hooked(from, to, message, keep ? keeping : bare, Ordering::ordered);
  }
  // Saving the modes takes long enough to hide a taken branch.
  if (__builtin_expect(keep, false)) return keeping(&from.sp, to.sp, message);
  return bare(&from.sp, to.sp, message);
}

[[gnu::always_inline]] inline void* resume_as(RawStatus status, const Thread& thread,
                                              RawRecord& record, void* message) noexcept {
  record.status = status;
  record.scope = thread.strand->scope;
  return transfer<weft_jump_in, weft_jump_in_bare>(thread, record, record.resumer, record.own,
                                                   message);
}

// Were a block of the body's still open, the resumer would go on inside it.
bool may_suspend(const Thread* thread, const RawRecord& record) noexcept {
  return record.status == RawStatus::running && record.scope == thread->strand->scope;
}

Exit enter_raw(void* state) noexcept {
  RawRecord& record = record_of(state);
  try {
    record.body(record.argument, record);
  } catch (const RawUnwind& unwind) {
    if (unwind.target != &record) record.failure = std::current_exception();
  } catch (...) {
    record.failure = std::current_exception();
  }
  record.status = RawStatus::done;
  return leave_context(this_thread().slots, record.own, record.resumer,
                       record.failure ? state : nullptr);
}

void release_raw(RawRecord& record) noexcept {
  Stack* stack = record.own.stack;
  stack->owner_name = nullptr;
  record.~RawRecord();
  // Only workers sweep their caches, and the others must not keep the pages of a large stack.
  Thread& thread = this_thread();
  if (thread.processor != nullptr || stack->size_class <= default_size_class) {
    thread.stacks.give(stack);
  } else {
    stack->next = nullptr;
    give_old_stacks(stack);
  }
}

void require_suspended(const RawState* state) {
  if (state == nullptr || state->status == RawStatus::done) {
    throw std::logic_error{
        "weft: cannot resume a RawFiber or Generator that has ended or was moved from"};
  }
  if (state->status != RawStatus::suspended) {
    throw std::logic_error{"weft: cannot resume a RawFiber or Generator that is already running"};
  }
}

// A fiber that is being destroyed is told so again, without a switch.
[[gnu::cold, gnu::noinline]] void* refuse_to_suspend(RawState* state) {
  if (state->status == RawStatus::unwinding) return state;
  if (state->status != RawStatus::running) {
    throw std::logic_error{
        "weft: only its own body can suspend a RawFiber or yield from a Generator"};
  }
  throw std::logic_error{
      "weft: a RawFiber or Generator cannot suspend inside a scope, timeout, shield or "
      "with_context that its body opened; open that around the resumer, or close it first"};
}

[[gnu::cold, gnu::noinline]] void* refuse_to_switch(RawState* state, const RawState* next) {
  if (!may_suspend(&this_thread(), record_of(state))) return refuse_to_suspend(state);
  require_suspended(next);
  throw std::logic_error{"weft: switch_to needs two RawFibers with the same keep_float_modes"};
}

[[gnu::cold, gnu::noinline]] void* check_and_resume(RawState* state) {
  require_suspended(state);
  this_thread().overflow.arm();
  return raw_resume(state);
}

[[gnu::cold]] void report_lost(const std::exception_ptr& failure) noexcept {
  std::string what = "an exception";
  try {
    std::rethrow_exception(failure);
  } catch (const std::exception& error) {
    what = quoted(error.what());
  } catch (...) {  // NOLINT(bugprone-empty-catch): it has no text to add
  }
  warn(fmt::format("a RawFiber or Generator threw {} while it was being destroyed", what));
}

}  // namespace

[[gnu::noinline]] RawState* raw_create(RawBody body, void* argument,
                                       const RawFiberOptions& options) {
  const SizeClass size_class = size_class_for(options.stack_size);
  Thread& thread = this_thread_on_entry();
  thread.overflow.arm();
  Stack* stack = thread.stacks.take(size_class);
  auto& record = *new (stack->record()) RawRecord;
  record.keep_float_modes = options.keep_float_modes;
  record.scope = thread.strand->scope;
  record.own.stack = stack;
  record.body = body;
  record.argument = argument;
  record.name_size =
      static_cast<std::uint8_t>(options.name.copy(record.name.data(), record.name.size()));
  stack->owner_name = name_of_raw;

  // The body takes its closure and suspends, so that resume() has only one case.
  RawState* state = &record;
  const ThreadSlots& slots = thread.slots;
  if (record.keep_float_modes) {
    start_context<weft_start, Ordering::ordered>(slots, record.resumer, record.own, enter_raw,
                                                 state);
  } else {
    start_context<weft_start_bare, Ordering::ordered>(slots, record.resumer, record.own, enter_raw,
                                                      state);
  }
  if (!record.failure) return state;
  const std::exception_ptr failure = record.failure;
  release_raw(record);
  std::rethrow_exception(failure);
}

void raw_destroy(RawState* state) noexcept {
  RawRecord& record = record_of(state);
  if (record.status == RawStatus::suspended) {
    resume_as(RawStatus::unwinding, this_thread(), record, state);
    if (record.failure) report_lost(record.failure);
  } else if (record.status != RawStatus::done) {
    fatal(
        "a RawFiber or Generator was destroyed while it was running; let it suspend or end first");
  }
  release_raw(record);
}

// These three read current_thread directly, so they must not be inlined into code that switches.

[[gnu::noinline]] void* raw_resume(RawState* state) {
  const Thread* thread = current_thread;
  if (state == nullptr || state->status != RawStatus::suspended || thread == nullptr ||
      !thread->overflow.is_armed()) {
    return check_and_resume(state);
  }
  return resume_as(RawStatus::running, *thread, record_of(state), nullptr);
}

[[gnu::noinline]] void* raw_suspend(RawState* state) {
  const Thread* thread = current_thread;
  RawRecord& record = record_of(state);
  if (!may_suspend(thread, record)) return refuse_to_suspend(state);
  record.status = RawStatus::suspended;
  return transfer<weft_jump_out, weft_jump_out_bare>(*thread, record, record.own, record.resumer,
                                                     nullptr);
}

[[gnu::noinline]] void* raw_switch(RawState* state, RawState* next) {
  const Thread* thread = current_thread;
  RawRecord& from = record_of(state);
  if (!may_suspend(thread, from) || next == nullptr || next->status != RawStatus::suspended ||
      from.keep_float_modes != record_of(next).keep_float_modes) {
    return refuse_to_switch(state, next);
  }
  RawRecord& to = record_of(next);
  from.status = RawStatus::suspended;
  to.status = RawStatus::running;
  to.scope = from.scope;
  to.resumer = from.resumer;
  return transfer<weft_switch, weft_switch_bare>(*thread, from, from.own, to.own, nullptr);
}

void raw_rethrow(void* failed) {
  std::rethrow_exception(std::exchange(record_of(failed).failure, nullptr));
}

void raw_unwind(RawState* state) {
  // A destructor is suspending during the unwinding, where a second throw would end the program.
  if (std::uncaught_exceptions() > 0) return;
  constexpr unsigned patience = 10'000;
  if (++record_of(state).unwinds_thrown > patience) {
    fatal(
        "a RawFiber or Generator that is being destroyed will not end; its catch (...) must "
        "rethrow");
  }
  throw RawUnwind{state};
}

}  // namespace weft::detail
