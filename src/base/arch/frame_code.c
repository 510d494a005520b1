#include "base/arch/frame_code.h"

#include "base/arch/arch.h"
#include "base/arch/x86_instruction.h"

#ifdef ARCH_X86_64

enum {
    RSP = 4,
    RBP = 5,
    SUB_REGISTER = 0x29,
    PUSH = 0x50,
    WITH_LONG_NUMBER = 0x81,
    WITH_SHORT_NUMBER = 0x83,
    MOVE = 0x89,
    CALL = 0xe8,
    BY_OPERAND = 0xff,
    /* In the `reg` field. */
    ADD = 0,
    CALL_OPERAND = 2,
    JUMP_OPERAND = 4,
    AND = 4,
    SUB = 5,
};

static bool leaves_straight_line(const struct x86_instruction *instruction)
{
    unsigned opcode = instruction->opcode;
    return (opcode & ~0xfU) == 0x70 || (opcode & ~0xfU) == (X86_TWO_BYTE | 0x80) || opcode == CALL || opcode == 0xe9 ||
           opcode == 0xeb || (opcode == BY_OPERAND && instruction->reg % 8 >= CALL_OPERAND);
}

static void follow(const struct x86_instruction *instruction, bool in_prologue, struct frame_size *size)
{
    bool on_rsp = instruction->wide && instruction->direct && instruction->base == RSP;
    bool with_number = on_rsp && (instruction->opcode == WITH_LONG_NUMBER || instruction->opcode == WITH_SHORT_NUMBER);
    unsigned operation = instruction->reg % 8;
    int64_t growth = (instruction->opcode & ~7U) == PUSH ? 8
                     : with_number && operation == SUB   ? instruction->immediate
                     : with_number && operation == ADD   ? -(int64_t)instruction->immediate
                                                         : 0;
    if (in_prologue && growth > 0)
        size->bytes += (uint64_t)growth;
    if ((!in_prologue && growth > 0) || (with_number && operation == AND) ||
        (on_rsp && (instruction->opcode == SUB_REGISTER || instruction->opcode == MOVE)))
        size->is_fixed = false;
}

bool arch_frame_size(const uint8_t *code, size_t count, struct frame_size *size)
{
    *size = (struct frame_size){.is_fixed = true};
    bool has_frame = false;
    bool in_prologue = true;
    struct x86_instruction instruction;
    for (size_t at = 0; at < count; at += instruction.length) {
        if (!x86_decode(code + at, count - at, &instruction)) {
            size->is_fixed = false;
            break;
        }
        if (has_frame) {
            in_prologue &= !leaves_straight_line(&instruction);
            follow(&instruction, in_prologue, size);
        }
        has_frame |= instruction.opcode == MOVE && instruction.wide && instruction.direct && instruction.reg == RSP &&
                     instruction.base == RBP;
    }
    return has_frame;
}

uint64_t arch_call_before(uint64_t return_address, uint64_t code)
{
    const uint8_t *end = (const uint8_t *)(&code + 1);
    if (end[-5] == CALL)
        return return_address + (uint64_t)((int64_t)code >> 32);
    for (size_t length = 2; length <= sizeof(code); length++) {
        struct x86_instruction instruction;
        if (x86_decode(end - length, length, &instruction) && instruction.length == length &&
            instruction.opcode == BY_OPERAND && instruction.reg % 8 == CALL_OPERAND)
            return CALL_INDIRECT;
    }
    return 0;
}

bool arch_is_linker_stub(const uint8_t *code, size_t count)
{
    struct x86_instruction instruction;
    for (size_t at = 0; x86_decode(code + at, count - at, &instruction); at += instruction.length) {
        /* Linkers put an endbr64 first, or the entry's number in a register. */
        if (instruction.opcode != (X86_TWO_BYTE | 0x1e) && instruction.opcode != 0xbb)
            return instruction.opcode == BY_OPERAND && instruction.reg % 8 == JUMP_OPERAND && instruction.pc_relative;
    }
    return false;
}

#else

bool arch_is_linker_stub(const uint8_t *code __attribute__((unused)), size_t count __attribute__((unused)))
{
    return false;
}

/* The frame record lies at or near the bottom of a frame here, so the search is short without a size. */
bool arch_frame_size(const uint8_t *code __attribute__((unused)), size_t count __attribute__((unused)),
                     struct frame_size *size)
{
    *size = (struct frame_size){0};
    return true;
}

uint64_t arch_call_before(uint64_t return_address, uint64_t code)
{
    uint32_t instruction = (uint32_t)(code >> 32);
    if (instruction >> 26 == 0x25) /* bl */
        return return_address - 4 + (uint64_t)((int64_t)((uint64_t)instruction << 38) >> 36);
    return (instruction & 0xfffffc1f) == 0xd63f0000 ? CALL_INDIRECT : 0; /* blr */
}

#endif
