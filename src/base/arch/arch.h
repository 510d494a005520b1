/* What differs between processors. Register numbers are DWARF's. Shared with BPF code. */
#pragma once

#if defined(__x86_64__) || defined(__TARGET_ARCH_x86)
#define ARCH_X86_64 1

#define ARCH_REGISTER_COUNT 16
#define ARCH_STACK_REGISTER 7
#define ARCH_FRAME_REGISTER 6
#define ARCH_EXTRA_REGISTER 3 /* rbx, in which the dynamic linker's resolver keeps its frame */
#define ARCH_TASK_REGISTER 14 /* in which Go keeps its g, though here not in assembly */
#define ARCH_RED_ZONE_BYTES 128
#define ARCH_CALL_PUSHES 1        /* so the place of a return address gives the caller's stack pointer */
#define ARCH_MAX_PADDING_BYTES 15 /* between functions */
#define ARCH_CODE_ADDRESS_MASK (~0ULL)

/* Where the kernel saved the interrupted registers, from the stack pointer in the signal trampoline. */
#define ARCH_SIGNAL_ALTERNATE_OFFSET 16 /* uc_stack */
#define ARCH_SIGNAL_FRAME_OFFSET 120
#define ARCH_SIGNAL_EXTRA_OFFSET 128
#define ARCH_SIGNAL_STACK_OFFSET 160
#define ARCH_SIGNAL_PC_OFFSET 168

#elif defined(__aarch64__) || defined(__TARGET_ARCH_arm64)
#define ARCH_ARM64 1

#define ARCH_REGISTER_COUNT 32
#define ARCH_STACK_REGISTER 31
#define ARCH_FRAME_REGISTER 29
#define ARCH_EXTRA_REGISTER 30 /* the link register */
#define ARCH_TASK_REGISTER 28
#define ARCH_RED_ZONE_BYTES 0
#define ARCH_CALL_PUSHES 0
#define ARCH_MAX_PADDING_BYTES 4                  /* two instructions may be the signal trampoline */
#define ARCH_CODE_ADDRESS_MASK ((1ULL << 48) - 1) /* drops a pointer authentication code */

#define ARCH_SIGNAL_ALTERNATE_OFFSET 144
#define ARCH_SIGNAL_FRAME_OFFSET 544
#define ARCH_SIGNAL_EXTRA_OFFSET 552
#define ARCH_SIGNAL_STACK_OFFSET 560
#define ARCH_SIGNAL_PC_OFFSET 568

#else
#error "Quartet runs on x86-64 and arm64"
#endif
