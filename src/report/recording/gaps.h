/* What a recording did not measure: the `coverage` of its batches, merged over windows and processes. Running out of
 * memory marks the catalog. */
#pragma once

#include "model/coverage.h"
#include "report/recording/catalog.h"

/* Members of type uint32_t without a comment are numbers in the catalog. */
struct gap {
    struct gap_key {
        uint32_t profile; /* an enum profile_kind */
        uint32_t state;   /* an enum coverage_state */
        uint32_t reason;
        uint32_t remedy;
    } key;
    /* One without a PID and a name stands for all of its host. Sorted by gaps_finish. */
    ARRAY_OF(uint32_t) processes;
    bool has_more_processes; /* than the batches listed */
    uint32_t window_count;
    uint32_t last_window;
    /* Set by gaps_finish. Gaps that differ only in their profile are told as one: the first has the PROFILE_BIT of
     * each, and the others have none. */
    unsigned told_profiles;
};

struct gaps {
    struct catalog *catalog;
    struct hash_table entries; /* of struct gap */
    struct hash_table members; /* a gap's index and a process */
};

void gaps_init(struct gaps *gaps, struct catalog *catalog);
void gaps_clear(struct gaps *gaps);

/* Returns the gap, which holds until the next call, or NULL. */
struct gap *gaps_add(struct gaps *gaps, const struct gap_key *key, uint32_t process, uint32_t window);
void gaps_finish(struct gaps *gaps);

static inline const struct gap *gaps_at(const struct gaps *gaps, size_t index)
{
    return hash_table_at(&gaps->entries, index);
}

bool gaps_is_whole_host(const struct catalog *catalog, uint32_t process);

/* The PROFILE_BIT of each profile that was, in some window, not measured at all in this process. */
unsigned gaps_unmeasured_profiles(const struct gaps *gaps, uint32_t process);
