// The bare switch of registers, which asm/ or machine_boost.cpp implements.
#pragma once

namespace weft::detail {

struct ExecutionContext;

/// Where a stack goes when its entry function returns. Fits the two result registers.
struct Exit {
  ExecutionContext* to;  // starts with the stack pointer to resume
  void* message;
};

using Entry = Exit (*)(void* argument) noexcept;

/// Suspends the caller into `*save` and continues `resume`, whose own switch returns `message`.
using MachineSwitch = void*(void** save, void* resume, void* message) noexcept;

/// Suspends the caller into `*save`, and calls `entry(argument)` on the stack below `top`.
using MachineStart = void*(void** save, void* top, Entry entry, void* argument) noexcept;

// The _bare variants leave the floating-point modes alone. What one of them has suspended, only
// another of them may continue.
#pragma GCC visibility push(hidden)
extern "C" {
MachineSwitch weft_switch, weft_switch_bare;    // fastest when both sides call from the same place
MachineSwitch weft_jump_in, weft_jump_in_bare;  // fastest when two places take turns,
MachineSwitch weft_jump_out, weft_jump_out_bare;  // one calling _in and the other _out
MachineStart weft_start, weft_start_bare;
}
#pragma GCC visibility pop

}  // namespace weft::detail
