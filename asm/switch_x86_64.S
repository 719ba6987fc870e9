// The context switch for x86-64 (System V ABI). src/context/machine.hpp has the contracts.
//
// To its caller a switch is an ordinary function, so it saves only what a callee must preserve.
//
//        a suspended stack                      a stack that weft_start has entered
//
//        | caller's frames |                    | Stack header        |
//   +56  | return address  |             top -> +---------------------+
//   +48  | rbp             |                    | return address      | into weft_fiber_root
//   +40  | rbx             |                    | entry's frame       | its saved rbp is zero
//   +32  | r12             |                    |        ...          |
//   +24  | r13             |
//   +16  | r14             |
//    +8  | r15             |
//    +4  | x87 control     | \ left unwritten by
//   sp-> | MXCSR           | / the _bare variants
//
// Every suspended stack has this shape, so one set of unwind rules holds on both sides of the
// instruction that changes rsp.

.macro BEGIN name
    .globl \name
    .hidden \name
    .type \name, @function
    .p2align 6
\name:
    .cfi_startproc
    endbr64
.endm

.macro END name
    .cfi_endproc
    .size \name, . - \name
.endm

.macro DESCRIBE_FRAME
    .cfi_def_cfa %rsp, 64
    .cfi_offset %rip, -8
    .cfi_offset %rbp, -16
    .cfi_offset %rbx, -24
    .cfi_offset %r12, -32
    .cfi_offset %r13, -40
    .cfi_offset %r14, -48
    .cfi_offset %r15, -56
.endm

// Suspends the running stack, and stores its pointer at (%rdi).
.macro SAVE float_modes
    sub $56, %rsp
    .cfi_def_cfa_offset 64
  .if \float_modes
    stmxcsr (%rsp)
    fnstcw 4(%rsp)
  .endif
    mov %r15, 8(%rsp)
    mov %r14, 16(%rsp)
    mov %r13, 24(%rsp)
    mov %r12, 32(%rsp)
    mov %rbx, 40(%rsp)
    mov %rbp, 48(%rsp)
    DESCRIBE_FRAME
    mov %rsp, (%rdi)
.endm

// Continues the suspended stack at %rsp, and returns %rdx there.
//
// `ret` is predicted to go where the last call came from, which is right when both sides switch
// from the same place, as under a scheduler. `jmp` is predicted from its own history, which is
// right when two different places take turns, as with a generator.
.macro RESTORE float_modes, ending
  .if \float_modes
    ldmxcsr (%rsp)
    fldcw 4(%rsp)
  .endif
    mov 8(%rsp), %r15
    mov 16(%rsp), %r14
    mov 24(%rsp), %r13
    mov 32(%rsp), %r12
    mov 40(%rsp), %rbx
    mov 48(%rsp), %rbp
    mov %rdx, %rax
    .cfi_restore %r15
    .cfi_restore %r14
    .cfi_restore %r13
    .cfi_restore %r12
    .cfi_restore %rbx
    .cfi_restore %rbp
  .ifc \ending, ret
    add $56, %rsp
    .cfi_def_cfa_offset 8
    ret
  .else
    mov 56(%rsp), %rcx
    add $64, %rsp
    .cfi_def_cfa_offset 0
    .cfi_register %rip, %rcx
    notrack jmp *%rcx           // a return address has no landing pad
  .endif
.endm

// void* name(void** save /* rdi */, void* resume /* rsi */, void* message /* rdx */)
.macro SWITCH name, float_modes, ending
BEGIN \name
    SAVE \float_modes
    mov %rsi, %rsp
    RESTORE \float_modes, \ending
END \name
.endm

// void* name(void** save /* rdi */, void* top /* rsi */, Entry entry /* rdx */, void* arg /* rcx */)
.macro START name, root, float_modes
BEGIN \name
    SAVE \float_modes
    mov %rsi, %rsp
    .cfi_undefined %rip         // both kinds of stack walk end here
    xor %ebp, %ebp
    mov %rcx, %rdi
    .size \name, . - \name
    .type \root, @function
\root:
    call *%rdx                  // returns Exit{to /* rax */, message /* rdx */}
    mov (%rax), %rsp
    DESCRIBE_FRAME
    RESTORE \float_modes, ret
END \root
.endm

    .text
SWITCH weft_switch, 1, ret
SWITCH weft_switch_bare, 0, ret
SWITCH weft_jump, 1, jmp
SWITCH weft_jump_bare, 0, jmp
START weft_start, weft_fiber_root, 1
START weft_start_bare, weft_fiber_root_bare, 0

    .section .note.GNU-stack, "", @progbits

// Indirect branch tracking only: these switches would break a shadow stack, so none is claimed.
    .section .note.gnu.property, "a", @note
    .p2align 3
    .long 4, 16, 5              // name size, descriptor size, NT_GNU_PROPERTY_TYPE_0
    .asciz "GNU"
    .long 0xc0000002, 4, 1, 0   // GNU_PROPERTY_X86_FEATURE_1_AND, size, IBT, padding
