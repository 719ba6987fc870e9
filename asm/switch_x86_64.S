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

.macro SAVE_ONE register
    push \register
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset \register, 0
.endm

.macro RESTORE_ONE register
    pop \register
    .cfi_adjust_cfa_offset -8
    .cfi_restore \register
.endm

// Suspends the running stack, and stores its pointer at (%rdi).
.macro SAVE float_modes
  .if \float_modes
    stmxcsr -56(%rsp)           // slow, so they go first, into the red zone
    fnstcw -52(%rsp)
  .endif
  .irp register, %rbp, %rbx, %r12, %r13, %r14, %r15
    SAVE_ONE \register
  .endr
    sub $8, %rsp
    .cfi_adjust_cfa_offset 8
  .if \float_modes
    movzwl 4(%rsp), %r8d
  .endif
    mov %rsp, (%rdi)
.endm

// Continues the suspended stack at %rsp, and returns %rdx there. With float_modes, %r8w holds the
// present x87 control word.
//
// `ret` is predicted to go where the last call came from, which is right when both sides switch
// from the same place, as under a scheduler. `jmp` is predicted from its own history, which is
// right when two different places take turns, as with a generator.
.macro RESTORE float_modes, ending
    .cfi_remember_state
  .if \float_modes
    ldmxcsr (%rsp)              // cheaper than comparing, unlike the x87 word
    cmp 4(%rsp), %r8w
    jne 2f
  .endif
1:  add $8, %rsp
    .cfi_adjust_cfa_offset -8
  .irp register, %r15, %r14, %r13, %r12, %rbx, %rbp
    RESTORE_ONE \register
  .endr
    mov %rdx, %rax
  .ifc \ending, ret
    ret
  .else
    pop %rcx
    .cfi_adjust_cfa_offset -8
    .cfi_register %rip, %rcx
    notrack jmp *%rcx           // a return address has no landing pad
  .endif
    .cfi_restore_state
  .if \float_modes
2:  fnclex                      // or a flag that another fiber raised could spring this one's trap
    fldcw 4(%rsp)
    jmp 1b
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
  .irp register, %ebp, %ebx, %r12d, %r13d, %r14d, %r15d
    xor \register, \register    // or the new stack could inherit an address in this thread
  .endr
    mov %rcx, %rdi
    .size \name, . - \name
    .type \root, @function
\root:
    call *%rdx                  // returns Exit{to /* rax */, message /* rdx */}
  .if \float_modes
    fnstcw -8(%rsp)
    movzwl -8(%rsp), %r8d
  .endif
    mov (%rax), %rsp
    DESCRIBE_FRAME
    RESTORE \float_modes, ret
END \root
.endm

    .text
SWITCH weft_switch, 1, ret
SWITCH weft_switch_bare, 0, ret
SWITCH weft_jump_in, 1, jmp     // a copy for each direction, since a jmp that always goes to the
SWITCH weft_jump_out, 1, jmp    // same place is predicted sooner
SWITCH weft_jump_in_bare, 0, jmp
SWITCH weft_jump_out_bare, 0, jmp
START weft_start, weft_fiber_root, 1
START weft_start_bare, weft_fiber_root_bare, 0

    .section .note.GNU-stack, "", @progbits

// Indirect branch tracking only: these switches would break a shadow stack, so none is claimed.
    .section .note.gnu.property, "a", @note
    .p2align 3
    .long 4, 16, 5              // name size, descriptor size, NT_GNU_PROPERTY_TYPE_0
    .asciz "GNU"
    .long 0xc0000002, 4, 1, 0   // GNU_PROPERTY_X86_FEATURE_1_AND, size, IBT, padding
