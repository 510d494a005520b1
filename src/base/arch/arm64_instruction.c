#include "base/arch/arm64_instruction.h"

static unsigned field(uint32_t word, unsigned lowest, unsigned bits)
{
    return word >> lowest & ((1U << bits) - 1);
}

static int32_t signed_field(uint32_t word, unsigned lowest, unsigned bits)
{
    return (int32_t)field(word, lowest, bits) - (int32_t)(field(word, lowest + bits - 1, 1) << bits);
}

/* The values are those of a pair's encoding. */
enum indexing {
    INDEX_AFTER = 1,
    INDEX_NEVER = 2,
    INDEX_BEFORE = 3,
};

static struct arm64_instruction transfer(uint32_t word, unsigned second, enum indexing indexing, int32_t offset)
{
    if (field(word, 5, 5) != ARM64_SP)
        return (struct arm64_instruction){0};
    bool is_vector = field(word, 26, 1);
    return (struct arm64_instruction){
        .effect = field(word, 22, 1) ? ARM64_LOAD : ARM64_STORE,
        .first = is_vector ? ARM64_NO_REGISTER : field(word, 0, 5),
        .second = is_vector ? ARM64_NO_REGISTER : second,
        .offset = indexing == INDEX_AFTER ? 0 : offset,
        .sp_change = indexing == INDEX_AFTER || indexing == INDEX_BEFORE ? offset : 0,
    };
}

static struct arm64_instruction branch(enum arm64_effect effect, int32_t words)
{
    return (struct arm64_instruction){.effect = effect, .offset = words * 4};
}

struct arm64_instruction arm64_decode(uint32_t word)
{
    unsigned top = word >> 24 & 0xfe;
    if (top == 0xa8 || top == 0x6c || top == 0xac) /* ldp and stp of x, d and q registers */
        return transfer(word, field(word, 10, 5), field(word, 23, 2),
                        signed_field(word, 15, 7) * (top == 0xac ? 16 : 8));
    if ((word & 0xfba00400) == 0xf8000400) /* ldr and str that move their base */
        return transfer(word, ARM64_NO_REGISTER, field(word, 10, 2), signed_field(word, 12, 9));
    if ((word & 0xff800000) == 0xf9000000)
        return transfer(word, ARM64_NO_REGISTER, INDEX_NEVER, (int32_t)field(word, 10, 12) * 8);
    if ((word & 0xbf800000) == 0x91000000) { /* add and sub of a constant */
        int32_t amount = (int32_t)(field(word, 10, 12) << 12 * field(word, 22, 1));
        return (struct arm64_instruction){ARM64_ADD, field(word, 0, 5), field(word, 5, 5),
                                          field(word, 30, 1) ? -amount : amount, 0};
    }
    if ((word & 0xbfe0001f) == 0x8b20001f || (word & 0xff80001f) == 0x9200001f) /* add, sub or and, into sp */
        return (struct arm64_instruction){.effect = ARM64_COMPUTED_SP};
    if ((word & 0x7c000000) == 0x14000000)
        return branch(word >> 31 ? ARM64_CALL : ARM64_JUMP, signed_field(word, 0, 26));
    if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) /* b.cond, cbz and cbnz */
        return branch(ARM64_BRANCH, signed_field(word, 5, 19));
    if ((word & 0x7e000000) == 0x36000000) /* tbz and tbnz */
        return branch(ARM64_BRANCH, signed_field(word, 5, 14));
    if ((word & 0xfebf0000) == 0xd61f0000) /* br and ret, with or without authentication */
        return (struct arm64_instruction){.effect = ARM64_LEAVE};
    return (struct arm64_instruction){0};
}
