#include "runtime/dotnet/prologue.h"

#include "base/arch/x86_instruction.h"

enum {
    PUSH = 0x50,
    PUSH_RBP = 0x55,
    POP_RBP = 0x5d,
    ARITHMETIC_WIDE = 0x81,
    ARITHMETIC = 0x83,
    SUBTRACT = 5,
    LOAD = 0x8b,
    LOAD_ADDRESS = 0x8d,
    RETURN = 0xc3,
    JUMP = 0xe9,
    INDIRECT = 0xff,
    RSP = 4,
    RBP = 5,
};

uint32_t dotnet_return_slot(const uint8_t start[static DOTNET_PROLOGUE_BYTES], uint64_t offset,
                            const uint8_t around[static 4])
{
    uint8_t next = around[1 + (around[1] >> 4 == 4)];
    if (around[1] == RETURN || (around[0] == POP_RBP && (next == JUMP || next == INDIRECT)))
        return 0;
    uint32_t words = 0;
    struct x86_instruction instruction;
    for (size_t at = 0; at < offset && x86_decode(start + at, DOTNET_PROLOGUE_BYTES - at, &instruction);
         at += instruction.length) {
        uint16_t opcode = instruction.opcode;
        if ((opcode == LOAD || opcode == LOAD_ADDRESS) && instruction.reg == RBP && instruction.base == RSP)
            return DOTNET_HAS_FRAME;
        if ((opcode == ARITHMETIC || opcode == ARITHMETIC_WIDE) && instruction.direct && instruction.base == RSP &&
            instruction.reg % 8 == SUBTRACT)
            words += (uint32_t)instruction.immediate / 8;
        words += (opcode & ~7) == PUSH;
    }
    return start[0] == PUSH_RBP && offset >= DOTNET_PROLOGUE_BYTES ? DOTNET_HAS_FRAME : words;
}
