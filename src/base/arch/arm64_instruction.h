/* What an arm64 instruction does to the stack and to the flow of control. Compiles on any processor. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define ARM64_FP 29
#define ARM64_LR 30
#define ARM64_SP 31
#define ARM64_NO_REGISTER 32

enum arm64_effect {
    ARM64_OTHER,
    ARM64_STORE,       /* of `first` and `second`, at sp + offset; then sp moves by `sp_change` */
    ARM64_LOAD,        /* likewise */
    ARM64_ADD,         /* first = second + offset */
    ARM64_COMPUTED_SP, /* sp gets a value that the instruction does not tell */
    ARM64_CALL,        /* to its own address + offset */
    ARM64_BRANCH,      /* likewise, if a condition holds */
    ARM64_JUMP,        /* likewise, always */
    ARM64_LEAVE,       /* a return, or a jump through a register */
};

struct arm64_instruction {
    enum arm64_effect effect;
    unsigned first;
    unsigned second;
    int32_t offset;
    int32_t sp_change;
};

struct arm64_instruction arm64_decode(uint32_t word);

/* Whether these two instructions are the system call rt_sigreturn. */
static inline bool arm64_is_signal_return(const uint32_t words[2])
{
    return words[0] == 0xd2801168 && words[1] == 0xd4000001;
}
