#include "base/arch/data_references.h"

#include <string.h>

#include "base/arch/arch.h"
#include "base/arch/x86_instruction.h"

/* Moves past one instruction. Returns the address that it refers to, or 0. */
#ifdef ARCH_X86_64

static uint64_t next_reference(const uint8_t *code, size_t size, uint64_t address, size_t *offset)
{
    struct x86_instruction instruction;
    bool decoded = x86_decode(code + *offset, size - *offset, &instruction);
    *offset += decoded ? instruction.length : 1;
    return decoded && instruction.pc_relative ? address + *offset + (uint64_t)(int64_t)instruction.displacement : 0;
}

#else

static uint64_t next_reference(const uint8_t *code, size_t size, uint64_t address, size_t *offset)
{
    /* adrp gives a page, and the add or ldr after it the rest. */
    uint32_t pair[2] = {0};
    if (size - *offset >= sizeof(pair))
        memcpy(pair, code + *offset, sizeof(pair));
    uint64_t page = (address + *offset) & ~0xfffULL;
    *offset += sizeof(*pair);
    if ((pair[0] & 0x9f000000) != 0x90000000 || (pair[1] >> 5 & 31) != (pair[0] & 31))
        return 0;
    int64_t pages = (int32_t)((pair[0] >> 5 << 2 | (pair[0] >> 29 & 3)) << 11) >> 11;
    uint64_t rest = pair[1] >> 10 & 0xfff;
    unsigned scale = pair[1] >> 22 == 0x244 ? 1 : pair[1] >> 22 == 0x3e5 ? 8 : 0;
    return scale ? page + (uint64_t)(pages * 4096) + rest * scale : 0;
}

#endif

size_t data_references(const uint8_t *code, size_t size, uint64_t address, uint64_t *found, size_t capacity)
{
    size_t count = 0;
    for (size_t offset = 0; offset < size && count < capacity;) {
        uint64_t reference = next_reference(code, size, address, &offset);
        size_t known = 0;
        while (known < count && found[known] != reference)
            known++;
        if (reference && known == count)
            found[count++] = reference;
    }
    return count;
}
