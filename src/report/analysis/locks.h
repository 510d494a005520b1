/* Contended locks, each with its waiters beside its holders. Running out of memory marks the catalog. */
#pragma once

#include "report/analysis/tally.h"
#include "report/recording/recording.h"

/* A lock without a name cannot be told from another, so those are grouped by the function that held them. */
struct lock_key {
    uint32_t process;
    uint32_t name;
    uint32_t holder; /* 0 for a lock with a name */
};

struct lock_holder {
    struct {
        uint32_t name; /* 0 where it is not known */
        uint32_t state;
        uint32_t pid; /* a text; 0 unless it is in another process */
    } key;
    int64_t delay_ns;
    uint32_t stack; /* a text: the most common one, from the root, joined by ";" */
};

struct contended_lock {
    struct lock_key key;
    int64_t delay_ns;
    struct tally waiters;      /* by function name; sorted */
    struct hash_table holders; /* sorted */
};

typedef ARRAY_OF(struct contended_lock) lock_list;

/* The most delay first. Empty if the samples name no processes, as in a profile from elsewhere. */
lock_list locks_make(const struct recording *recording, size_t max_count);
void locks_clear(lock_list *locks);
