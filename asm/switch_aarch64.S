// The context switch for AArch64 (AAPCS64). src/context/machine.hpp has the contracts.
//
// To its caller a switch is an ordinary function, so it saves only what a callee must preserve.
//
//         a suspended stack                     a stack that weft_start has entered
//
//         | caller's frames |                   | Stack header        |
//   +160  | x29, x30        |            top -> +---------------------+
//    +80  | x19 to x28      |                   | entry's frame       | its saved x29 is zero, and
//    +16  | d8 to d15       |                   |        ...          | x30 is in weft_fiber_root
//   sp->  | FPCR, zero      | left unwritten by the _bare variants
//
// Every suspended stack has this shape, so one set of unwind rules holds on both sides of the
// instruction that changes sp.

.macro BEGIN name
    .globl \name
    .hidden \name
    .type \name, %function
    .p2align 6
\name:
    .cfi_startproc
    hint #34                    // bti c
.endm

.macro END name
    .cfi_endproc
    .size \name, . - \name
.endm

// Applies a macro to each pair of saved registers and its offset.
.macro EACH_PAIR action
    \action d8, d9, 16
    \action d10, d11, 32
    \action d12, d13, 48
    \action d14, d15, 64
    \action x19, x20, 80
    \action x21, x22, 96
    \action x23, x24, 112
    \action x25, x26, 128
    \action x27, x28, 144
    \action x29, x30, 160
.endm

.macro DESCRIBE_PAIR first, second, offset
    .cfi_offset \first, \offset - 176
    .cfi_offset \second, \offset - 168
.endm

.macro STORE_PAIR first, second, offset
    stp \first, \second, [sp, #\offset]
    DESCRIBE_PAIR \first, \second, \offset
.endm

.macro LOAD_PAIR first, second, offset
    ldp \first, \second, [sp, #\offset]
    .cfi_restore \first
    .cfi_restore \second
.endm

// Suspends the running stack, and stores its pointer at [x0].
.macro SAVE float_modes
    sub sp, sp, #176
    .cfi_def_cfa_offset 176
    EACH_PAIR STORE_PAIR
  .if \float_modes
    mrs x9, fpcr
    stp x9, xzr, [sp]           // a stale word in the padding could hold a Migrating fiber back
  .endif
    mov x10, sp
    str x10, [x0]
.endm

// Continues the suspended stack at sp. With float_modes, x9 holds the present FPCR.
.macro RESTORE float_modes, message
  .if \float_modes
    ldr x10, [sp]
    cmp x9, x10
    b.eq 1f                     // a write to FPCR can drain the pipeline
    msr fpcr, x10
1:
  .endif
    EACH_PAIR LOAD_PAIR
    mov x0, \message
    add sp, sp, #176
    .cfi_def_cfa_offset 0
    ret
.endm

// void* name(void** save /* x0 */, void* resume /* x1 */, void* message /* x2 */)
//
// The jump variants are the same code. Under branch target identification only `ret` may go to a
// return address, which has no landing pad.
.macro SWITCH name, float_modes, aliases:vararg
BEGIN \name
    SAVE \float_modes
    mov sp, x1
    RESTORE \float_modes, x2
END \name
  .irp alias, \aliases
    .globl \alias
    .hidden \alias
    .set \alias, \name
  .endr
.endm

// void* name(void** save /* x0 */, void* top /* x1 */, Entry entry /* x2 */, void* arg /* x3 */)
.macro START name, root, float_modes
BEGIN \name
    SAVE \float_modes
    mov sp, x1
    .cfi_undefined x30          // both kinds of stack walk end here
    mov x29, xzr
    // The entry would save the starter's registers in frames that last as long as the fiber. glibc
    // starts a thread with the thread pointer in them, so no Migrating fiber could ever move.
  .irp number, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28
    mov x\number, xzr
  .endr
    mov x0, x3
    .size \name, . - \name
    .type \root, %function
\root:
    blr x2                      // returns Exit{to /* x0 */, message /* x1 */}
    ldr x10, [x0]
    mov sp, x10
    EACH_PAIR DESCRIBE_PAIR
  .if \float_modes
    mrs x9, fpcr
  .endif
    RESTORE \float_modes, x1
END \root
.endm

    .text
SWITCH weft_switch, 1, weft_jump_in, weft_jump_out
SWITCH weft_switch_bare, 0, weft_jump_in_bare, weft_jump_out_bare
START weft_start, weft_fiber_root, 1
START weft_start_bare, weft_fiber_root_bare, 0

    .section .note.GNU-stack, "", %progbits

// Branch target identification only: the saved return address is not signed, and these switches
// would break a guarded control stack.
    .section .note.gnu.property, "a", %note
    .p2align 3
    .long 4, 16, 5              // name size, descriptor size, NT_GNU_PROPERTY_TYPE_0
    .asciz "GNU"
    .long 0xc0000000, 4, 1, 0   // GNU_PROPERTY_AARCH64_FEATURE_1_AND, size, BTI, padding
