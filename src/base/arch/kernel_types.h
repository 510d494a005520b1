/* For BPF code: the kernel's saved registers. Included where every struct is declared relocatable. */
#pragma once

#include "base/arch/arch.h"

#ifdef ARCH_X86_64

struct pt_regs {
    unsigned long ax, dx, cx, bx, si, di, bp, sp, r8, r9, r10, r11, r12, r13, r14, r15, ip, orig_ax;
};

struct thread_struct {
    unsigned long fsbase;
};

struct thread_info {
    uint32_t status;
};

#define ARCH_IN_32_BIT_CALL(task, regs) ((task)->thread_info.status & 0x2) /* TS_COMPAT */
#define ARCH_32_BIT_CALL_ARGUMENTS(regs)               \
    {                                                  \
        (regs)->bx, (regs)->cx, (regs)->dx, (regs)->si \
    }

#define ARCH_THREAD_POINTER(task) ((task)->thread.fsbase)
/* The ABI has a C library's begin with its own address. */
#define ARCH_MAY_BE_CONTROL_BLOCK(address, first_word) ((first_word) == (address))
#define ARCH_PC(regs) ((regs)->ip)
#define ARCH_FIRST_ARGUMENT(regs) ((regs)->di)
#define ARCH_FUNCTION_ARGUMENTS(regs)                              \
    {                                                              \
        (regs)->di, (regs)->si, (regs)->dx, (regs)->cx, (regs)->r8 \
    }
#define ARCH_CALL_NUMBER(regs) ((int32_t)(regs)->orig_ax)
#define ARCH_CALL_ARGUMENTS(regs)                       \
    {                                                   \
        (regs)->di, (regs)->si, (regs)->dx, (regs)->r10 \
    }

/* Into DWARF's order. */
#define ARCH_COPY_REGISTERS(to, regs)                                                                              \
    ((to)[0] = (regs)->ax, (to)[1] = (regs)->dx, (to)[2] = (regs)->cx, (to)[3] = (regs)->bx, (to)[4] = (regs)->si, \
     (to)[5] = (regs)->di, (to)[6] = (regs)->bp, (to)[7] = (regs)->sp, (to)[8] = (regs)->r8, (to)[9] = (regs)->r9, \
     (to)[10] = (regs)->r10, (to)[11] = (regs)->r11, (to)[12] = (regs)->r12, (to)[13] = (regs)->r13,               \
     (to)[14] = (regs)->r14, (to)[15] = (regs)->r15)

#else

struct pt_regs {
    uint64_t regs[31];
    uint64_t sp;
    uint64_t pc;
    uint64_t pstate;
    uint64_t orig_x0;
    int32_t syscallno;
};

struct thread_struct {
    struct {
        unsigned long tp_value;
    } uw;
};

struct thread_info {
    unsigned long flags;
};

#define ARCH_IN_32_BIT_CALL(task, saved) ((saved)->pstate & 0x10) /* PSR_MODE32_BIT */
#define ARCH_32_BIT_CALL_ARGUMENTS ARCH_CALL_ARGUMENTS

#define ARCH_THREAD_POINTER(task) ((task)->thread.uw.tp_value)
#define ARCH_MAY_BE_CONTROL_BLOCK(address, first_word) true
#define ARCH_PC(saved) ((saved)->pc)
#define ARCH_FIRST_ARGUMENT(saved) ((saved)->regs[0])
#define ARCH_FUNCTION_ARGUMENTS(saved)                                                           \
    {                                                                                            \
        (saved)->regs[0], (saved)->regs[1], (saved)->regs[2], (saved)->regs[3], (saved)->regs[4] \
    }
#define ARCH_CALL_NUMBER(saved) ((saved)->syscallno)
#define ARCH_CALL_ARGUMENTS(saved)                                             \
    {                                                                          \
        (saved)->orig_x0, (saved)->regs[1], (saved)->regs[2], (saved)->regs[3] \
    }

/* The stack pointer follows the others, as in DWARF. */
#define ARCH_COPY_REGISTERS(to, saved) bpf_probe_read_kernel(to, ARCH_REGISTER_COUNT * 8, &(saved)->regs[0])

#endif
