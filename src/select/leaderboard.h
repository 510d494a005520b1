/* The few contestants that have lately used the most CPU. One thread at a time. */
#pragma once

#include "base/array.h"
#include "base/hash_table.h"

struct leaderboard {
    size_t places;
    struct hash_table contestants;
    ARRAY_OF(uint64_t) leaders;
};

void leaderboard_init(struct leaderboard *board, size_t places);
void leaderboard_clear(struct leaderboard *board);

/* Each member of a contestant joins once and leaves once; the last to leave gives up its place. */
void leaderboard_join(struct leaderboard *board, uint64_t key);
void leaderboard_leave(struct leaderboard *board, uint64_t key);

/* Adds CPU time that was used over the last `over_ns`, and returns whether the contestant leads now. To take a place
 * it has to be clearly ahead of the one that has it, so that two of a kind do not take turns. */
bool leaderboard_score(struct leaderboard *board, uint64_t key, uint64_t cpu_ns, uint64_t over_ns, uint64_t now_ns);
