/* Splits x86-64 machine code into instructions. It knows their shapes, not their meanings. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define X86_MAX_LENGTH 15
#define X86_TWO_BYTE 0x100  /* added to an opcode that follows 0f */
#define X86_OTHER_MAP 0x200 /* the opcode of anything longer, and of vector instructions */

struct x86_instruction {
    uint8_t length;
    uint16_t opcode;
    bool wide;        /* REX.W */
    uint8_t embedded; /* the register in the opcode's low bits, as in push */
    /* From the ModRM byte, where there is one. Registers are numbered as the processor does. */
    bool direct; /* `base` is the operand itself, not an address */
    bool pc_relative;
    bool indexed;
    uint8_t reg; /* or, in its low three bits, more of the opcode */
    uint8_t base;
    int32_t displacement;
    int32_t immediate; /* also a jump's distance from the next instruction */
};

/* False if the bytes end first or are no instruction. */
bool x86_decode(const uint8_t *bytes, size_t count, struct x86_instruction *instruction);
