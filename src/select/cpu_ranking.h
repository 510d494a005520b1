/* The few candidates that have lately used the most CPU. One thread at a time. */
#pragma once

#include "base/array.h"
#include "base/hash_table.h"

struct cpu_ranking {
    size_t places;
    struct hash_table candidates;
    ARRAY_OF(uint64_t) leaders;
};

void cpu_ranking_init(struct cpu_ranking *ranking, size_t places);
void cpu_ranking_clear(struct cpu_ranking *ranking);

/* Each member of a candidate joins once and leaves once; the last to leave gives up its place. */
void cpu_ranking_join(struct cpu_ranking *ranking, uint64_t key);
void cpu_ranking_leave(struct cpu_ranking *ranking, uint64_t key);

/* Adds CPU time that was used over the last `over_ns`, and returns whether the candidate leads now. To take a place
 * it has to be clearly ahead of the one that has it, so that two of a kind do not take turns. */
bool cpu_ranking_score(struct cpu_ranking *ranking, uint64_t key, uint64_t cpu_ns, uint64_t over_ns, uint64_t now_ns);
