/* What an x86-64 instruction does to the flow of control, and to registers. */
#pragma once

#include "base/arch/x86_instruction.h"

enum {
    X86_RBX = 3,
    X86_RSP = 4,
    X86_RBP = 5
};

/* For an opcode whose `reg` field chooses the operation. */
static inline bool x86_is_grouped(const struct x86_instruction *instruction, uint16_t opcode, unsigned member)
{
    return instruction->opcode == opcode && (instruction->reg & 7) == member;
}

static inline bool x86_is_push(const struct x86_instruction *instruction)
{
    return instruction->opcode >= 0x50 && instruction->opcode <= 0x57;
}

static inline bool x86_is_pop(const struct x86_instruction *instruction)
{
    return instruction->opcode >= 0x58 && instruction->opcode <= 0x5f;
}

static inline bool x86_is_call(const struct x86_instruction *instruction)
{
    return instruction->opcode == 0xe8 || x86_is_grouped(instruction, 0xff, 2);
}

static inline bool x86_is_return(const struct x86_instruction *instruction)
{
    return instruction->opcode == 0xc3 || instruction->opcode == 0xc2;
}

/* To an address that the instruction gives. */
static inline bool x86_is_jump(const struct x86_instruction *instruction)
{
    return instruction->opcode == 0xe9 || instruction->opcode == 0xeb;
}

static inline bool x86_is_branch(const struct x86_instruction *instruction)
{
    uint16_t row = instruction->opcode & ~0xf;
    return row == 0x70 || row == (X86_TWO_BYTE | 0x80) || (instruction->opcode >= 0xe0 && instruction->opcode <= 0xe3);
}

static inline bool x86_ends_flow(const struct x86_instruction *instruction)
{
    uint16_t opcode = instruction->opcode;
    return x86_is_return(instruction) || opcode == 0xf4 || opcode == 0xcc || opcode == (X86_TWO_BYTE | 0x0b) ||
           x86_is_jump(instruction) || x86_is_grouped(instruction, 0xff, 4);
}

/* The register that a move or a common piece of arithmetic names as its result, or -1. */
static inline int x86_written_register(const struct x86_instruction *instruction)
{
    uint16_t opcode = instruction->opcode;
    bool arithmetic = opcode < 0x38 && (opcode & 5) == 1;
    if ((arithmetic && opcode & 2) || opcode == 0x8b || opcode == 0x8d || opcode == 0x63 ||
        (opcode & ~0xf) == (X86_TWO_BYTE | 0x40))
        return instruction->reg;
    if (opcode >= 0xb8 && opcode <= 0xbf)
        return instruction->embedded;
    bool to_base = arithmetic || opcode == 0x89 || opcode == 0xc7 ||
                   ((opcode == 0x81 || opcode == 0x83) && (instruction->reg & 7) != 7);
    return to_base && instruction->direct ? instruction->base : -1;
}
