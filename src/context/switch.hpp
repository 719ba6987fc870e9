// Switching stacks, with the thread's state that must travel along: errno and the exceptions.
#pragma once

#include <algorithm>
#include <cstddef>

#include "context/float_modes.hpp"
#include "context/machine.hpp"
#include "stack/stack.hpp"

namespace weft::detail {

/// __cxa_eh_globals of the Itanium C++ ABI.
struct ExceptionState {
  void* caught = nullptr;
  unsigned uncaught = 0;
#if defined(__arm__)
  void* propagating = nullptr;
#endif
};

/// Whether ThreadSanitizer is to see all that precedes a switch as preceding all that follows it.
/// A pool's switches must not, or they would hide the races between its fibers.
enum class Ordering : bool { unordered, ordered };

/// Where one thread keeps that state. Look it up once, and never use it on another thread.
struct ThreadSlots {
  static ThreadSlots of_this_thread() noexcept;

  int* error_number = nullptr;
  ExceptionState* exceptions = nullptr;
  bool hooked = false;  // sanitizers or rotating guards must see each switch; alike on all threads
  Ordering ordering = Ordering::unordered;  // the least that any switch on this thread has
};

struct SanitizerState;

/// A place where execution can continue: ExecutionContext{} for the caller's own, whatever stack
/// that is on, and ExecutionContext{stack} for one that start_context() is to enter.
struct ExecutionContext {
  ExecutionContext() = default;
  explicit ExecutionContext(Stack* fresh) noexcept : stack{fresh} {}

  void* sp = nullptr;
  Stack* stack = nullptr;
  ExceptionState exceptions;
  int error_number = 0;

  // Kept by hooked switches only.
  Stack* suspended_on = nullptr;  // not `stack` if it was inside a RawFiber
  SanitizerState* sanitizers = nullptr;
};

static_assert(offsetof(ExecutionContext, sp) == 0, "the assembly reads it through Exit::to");

void* switch_hooked(ExecutionContext& from, ExecutionContext& to, void* message,
                    MachineSwitch* machine, Ordering ordering) noexcept;
void* start_hooked(ExecutionContext& from, Stack& stack, Entry entry, void* argument,
                   MachineStart* machine, Ordering ordering) noexcept;

inline void load_thread_state(int* error_number, ExceptionState* exceptions,
                              const ExecutionContext& context) noexcept {
  *error_number = context.error_number;
  __builtin_memcpy(exceptions, &context.exceptions, sizeof(ExceptionState));
}

inline void swap_thread_state(const ThreadSlots& slots, ExecutionContext& from,
                              const ExecutionContext& to) noexcept {
  // Read once, not again after each store. ASan would keep a copy of `slots` in the caller's frame,
  // where these addresses would hold a Migrating fiber back.
  int* const error_number = slots.error_number;
  ExceptionState* const exceptions = slots.exceptions;
  from.error_number = *error_number;
  __builtin_memcpy(&from.exceptions, exceptions, sizeof(ExceptionState));
  load_thread_state(error_number, exceptions, to);
}

/// switch_context(), for a caller that knows that `slots` is not hooked.
[[gnu::always_inline]] inline void* switch_unhooked(const ThreadSlots& slots,
                                                    ExecutionContext& from, ExecutionContext& to,
                                                    void* message) noexcept {
  swap_thread_state(slots, from, to);
  return weft_switch(&from.sp, to.sp, message);
}

/// Suspends the caller into `from` and continues `to`, where `message` is returned. It may return
/// on another thread, so `slots` is not touched after the switch.
[[gnu::always_inline]] inline void* switch_context(
    const ThreadSlots& slots, ExecutionContext& from, ExecutionContext& to, void* message,
    Ordering ordering = Ordering::unordered) noexcept {
  if (!slots.hooked) [[likely]]
    return switch_unhooked(slots, from, to, message);
  swap_thread_state(slots, from, to);
  return switch_hooked(from, to, message, weft_switch, std::max(ordering, slots.ordering));
}

/// Suspends the caller into `from` and calls `entry(argument)` at the top of `fresh.stack`, with no
/// exceptions, an errno of zero and the caller's floating-point modes. It is a real call, so an
/// entry that runs to its end leaves the processor's return predictor balanced.
template <MachineStart* machine = weft_start, Ordering ordering = Ordering::unordered>
[[gnu::always_inline]] inline void* start_context(const ThreadSlots& slots, ExecutionContext& from,
                                                  ExecutionContext& fresh, Entry entry,
                                                  void* argument) noexcept {
  swap_thread_state(slots, from, ExecutionContext{});
  if (slots.hooked) [[unlikely]] {
    return start_hooked(from, *fresh.stack, entry, argument, machine,
                        std::max(ordering, slots.ordering));
  }
  return machine(&from.sp, fresh.stack->top(), entry, argument);
}

/// An entry ends with `return leave_context(...)`, which continues `to` with `message`.
inline Exit leave_context(const ThreadSlots& slots, ExecutionContext& /*dying*/,
                          ExecutionContext& to, void* message) noexcept {
  load_thread_state(slots.error_number, slots.exceptions, to);
  return {&to, message};
}

}  // namespace weft::detail
