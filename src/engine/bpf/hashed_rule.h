/* An entry of the tables that give a rule for one address in one read. They are written without a lock, so a checksum
 * of the key and the rule stands in for both. Shared with BPF code. */
#pragma once

#include "unwind/rule.h"

#define HASHED_RULE_BITS 12

struct hashed_rule {
    uint64_t address;
    uint64_t checksum;
    union {
        struct unwind_rule rule;
        uint64_t words[2];
    };
};
_Static_assert(sizeof(struct unwind_rule) == 2 * sizeof(uint64_t), "the checksum covers the whole rule");

SHARED_INLINE uint64_t hash_mix(uint64_t state, uint64_t word)
{
    state = (state ^ word) * 0x9e3779b97f4a7c15ULL;
    return state ^ state >> 32;
}

/* The owner is a table's id or a PID. */
SHARED_INLINE uint64_t hashed_rule_key(uint64_t owner, uint64_t address)
{
    return hash_mix(hash_mix(0, owner), address);
}

SHARED_INLINE uint32_t hashed_rule_slot(uint64_t key)
{
    return (uint32_t)(key >> (64 - HASHED_RULE_BITS));
}

SHARED_INLINE uint64_t hashed_rule_checksum(uint64_t key, const struct hashed_rule *entry)
{
    return hash_mix(hash_mix(key, entry->words[0]), entry->words[1]);
}
