#include "base/arch/branch.h"

#include <string.h>

#include "base/arch/arch.h"
#include "base/arch/x86_instruction.h"

#ifdef ARCH_X86_64

struct branch branch_decode(const uint8_t *code, size_t count)
{
    struct x86_instruction instruction;
    if (!x86_decode(code, count, &instruction))
        return (struct branch){BRANCH_NONE, 1, 0};
    bool jumps = instruction.opcode == 0xe9 || instruction.opcode == 0xeb;
    return (struct branch){instruction.opcode == 0xe8 ? BRANCH_CALL
                           : jumps                    ? BRANCH_JUMP
                                                      : BRANCH_NONE,
                           instruction.length, (int64_t)instruction.length + instruction.immediate};
}

#else

struct branch branch_decode(const uint8_t *code, size_t count)
{
    enum {
        BL = 0x25,
        B = 0x05
    };
    uint32_t word = 0;
    if (count >= sizeof(word))
        memcpy(&word, code, sizeof(word));
    return (struct branch){word >> 26 == BL  ? BRANCH_CALL
                           : word >> 26 == B ? BRANCH_JUMP
                                             : BRANCH_NONE,
                           sizeof(word), (int32_t)(word << 6) / 16};
}

#endif
