#include "weft/context/raw_fiber.hpp"

#include <fmt/format.h>
#include <pthread.h>

#include <array>
#include <exception>
#include <new>
#include <stdexcept>
#include <system_error>

#include "base/check.hpp"
#include "context/switch.hpp"
#include "stack/overflow.hpp"
#include "stack/stack_cache.hpp"

namespace weft::detail {
namespace {

// Lives in its stack's record. A switch touches the first two cache lines only.
struct RawRecord : RawState {
  bool keep_float_modes = true;
  std::uint8_t name_size = 0;
  unsigned unwinds_thrown = 0;
  ExecutionContext own;
  ExecutionContext resumer;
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

// What a thread needs to run raw fibers, from its first one until it exits.
struct RawHost {
  StackCache stacks;
  OverflowWatch overflow;
};

struct RawThreadState {
  ThreadSlots slots;  // null until a switch needs them: a scheduled fiber may bring a body here
  RawHost* host = nullptr;
  bool direct = false;  // it has both, and needs no hooks: one test for the fast path
};

// Read only by functions that are never inlined, and never after their switch.
[[gnu::tls_model("initial-exec")]] constinit thread_local RawThreadState raw_thread;

// Not a thread_local's destructor: those of other thread_locals, and of globals, may use fibers.
pthread_key_t host_key() {
  static const pthread_key_t key = [] {
    pthread_key_t created{};
    const int error = pthread_key_create(&created, [](void* pointer) {
      const std::unique_ptr<RawHost> host{static_cast<RawHost*>(pointer)};
      raw_thread = {};
      host->stacks.flush();
      host->overflow.disarm();
    });
    if (error == 0) return created;
    throw std::system_error{error, std::generic_category(),
                            "weft: no thread-specific key is left (PTHREAD_KEYS_MAX)"};
  }();
  return key;
}

const ThreadSlots& this_slots() noexcept {
  if (raw_thread.slots.exceptions == nullptr) raw_thread.slots = ThreadSlots::of_this_thread();
  return raw_thread.slots;
}

RawHost& this_host() {
  if (raw_thread.host != nullptr) return *raw_thread.host;
  const pthread_key_t key = host_key();
  auto host = std::make_unique<RawHost>();
  host->stacks.set_capacity(8);
  host->overflow.arm();
  pthread_setspecific(key, host.get());
  raw_thread.direct = !this_slots().hooked;
  return *(raw_thread.host = host.release());
}

RawRecord& record_of(void* state) noexcept {
  return static_cast<RawRecord&>(*static_cast<RawState*>(state));
}

std::string_view name_of_raw(const Stack& stack) noexcept {
  const auto& record = *static_cast<const RawRecord*>(stack.record());
  return {record.name.data(), record.name_size};
}

template <MachineSwitch* keeping, MachineSwitch* bare>
[[gnu::noinline]] void* transfer_slowly(ExecutionContext& from, ExecutionContext& to, void* message,
                                        bool keep_float_modes) noexcept {
  const ThreadSlots& slots = this_slots();
  return keep_float_modes ? switch_context<keeping, Ordering::ordered>(slots, from, to, message)
                          : switch_context<bare, Ordering::ordered>(slots, from, to, message);
}

// Every path ends in a tail call, so that the switch back returns straight to the user's code.
template <MachineSwitch* keeping, MachineSwitch* bare>
[[gnu::always_inline]] inline void* transfer(const RawRecord& record, ExecutionContext& from,
                                             ExecutionContext& to, void* message) noexcept {
  if (!raw_thread.direct) [[unlikely]] {
    return transfer_slowly<keeping, bare>(from, to, message, record.keep_float_modes);
  }
  const ThreadSlots slots = raw_thread.slots;
  save_thread_state(slots, from);
  load_thread_state(slots, to);
  // Saving the modes takes long enough to hide a taken branch.
  if (__builtin_expect(record.keep_float_modes, false)) return keeping(&from.sp, to.sp, message);
  return bare(&from.sp, to.sp, message);
}

[[gnu::noinline]] Exit finish_raw(RawRecord& record) noexcept {
  record.status = RawStatus::done;
  return leave_context(this_slots(), record.own, record.resumer,
                       record.failure ? static_cast<RawState*>(&record) : nullptr);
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
  return finish_raw(record);
}

[[gnu::noinline]] void release_raw(RawRecord& record) noexcept {
  Stack* stack = record.own.stack;
  stack->owner_name = nullptr;
  record.~RawRecord();
  // Nothing sweeps this cache, so it must not keep the pages of a large stack.
  if (raw_thread.host != nullptr && stack->size_class <= default_size_class) {
    raw_thread.host->stacks.give(stack);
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
  throw std::logic_error{
      "weft: only its own body can suspend a RawFiber or yield from a Generator"};
}

[[gnu::cold, gnu::noinline]] void* refuse_to_switch(RawState* state, const RawState* next) {
  if (state->status != RawStatus::running) return refuse_to_suspend(state);
  require_suspended(next);
  throw std::logic_error{"weft: switch_to needs two RawFibers with the same keep_float_modes"};
}

[[gnu::cold, gnu::noinline]] void* check_and_resume(RawState* state) {
  require_suspended(state);
  this_host();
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
  Stack* stack = this_host().stacks.take(size_class);
  auto& record = *new (stack->record()) RawRecord;
  record.keep_float_modes = options.keep_float_modes;
  record.own.stack = stack;
  record.body = body;
  record.argument = argument;
  record.name_size =
      static_cast<std::uint8_t>(options.name.copy(record.name.data(), record.name.size()));
  stack->owner_name = name_of_raw;

  // The body takes its closure and suspends, so that resume() has only one case.
  RawState* state = &record;
  const ThreadSlots& slots = this_slots();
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

[[gnu::noinline]] void raw_destroy(RawState* state) noexcept {
  RawRecord& record = record_of(state);
  if (record.status == RawStatus::suspended) {
    record.status = RawStatus::unwinding;
    transfer<weft_jump_in, weft_jump_in_bare>(record, record.resumer, record.own, state);
    if (record.failure) report_lost(record.failure);
  } else if (record.status != RawStatus::done) {
    fatal(
        "a RawFiber or Generator was destroyed while it was running; let it suspend or end first");
  }
  release_raw(record);
}

[[gnu::noinline]] void* raw_resume(RawState* state) {
  if (state == nullptr || state->status != RawStatus::suspended) return check_and_resume(state);
  if (!raw_thread.direct) [[unlikely]] {
    if (raw_thread.host == nullptr) return check_and_resume(state);
  }
  RawRecord& record = record_of(state);
  record.status = RawStatus::running;
  return transfer<weft_jump_in, weft_jump_in_bare>(record, record.resumer, record.own, nullptr);
}

[[gnu::noinline]] void* raw_suspend(RawState* state) {
  if (state->status != RawStatus::running) return refuse_to_suspend(state);
  RawRecord& record = record_of(state);
  record.status = RawStatus::suspended;
  return transfer<weft_jump_out, weft_jump_out_bare>(record, record.own, record.resumer, nullptr);
}

[[gnu::noinline]] void* raw_switch(RawState* state, RawState* next) {
  if (state->status != RawStatus::running || next == nullptr ||
      next->status != RawStatus::suspended ||
      record_of(state).keep_float_modes != record_of(next).keep_float_modes) {
    return refuse_to_switch(state, next);
  }
  RawRecord& from = record_of(state);
  RawRecord& to = record_of(next);
  from.status = RawStatus::suspended;
  to.status = RawStatus::running;
  to.resumer = from.resumer;
  return transfer<weft_switch, weft_switch_bare>(from, from.own, to.own, nullptr);
}

void raw_rethrow(void* failed) {
  std::rethrow_exception(std::exchange(record_of(failed).failure, nullptr));
}

void raw_unwind(RawState* state) {
  // A destructor has suspended during unwinding. That will end the body; a second throw, the
  // program.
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
