/* Which of a program's goroutines a reading looks at, where there are too many for all. The runtime's list of them only
 * grows, and a goroutine keeps its place in it, so the list is cut into zones that have a history. One thread at a
 * time.
 */
#pragma once

#include "base/array.h"
#include "runtime/task_reading.h"

#define GOROUTINE_RUN 32 /* neighbours in the list lie together in memory, so they are read together */

/* All zeros before the first reading. */
struct goroutine_zones {
    size_t runs_in_a_zone;
    size_t seen_count;      /* of the zones, from the first, that a reading has looked at */
    ARRAY_OF(float) scores; /* how much of the program's rarer kinds of goroutine each has held */
};

struct goroutine_pick {
    uint32_t first; /* in the list; a run begins here */
    float weight;   /* 1 over its chance */
    float kinds;    /* for the reader to add up: each goroutine is its share of those that are like it */
};

typedef ARRAY_OF(struct goroutine_pick) goroutine_pick_list;

/* Adds ascending picks from a list of that length. False without memory. */
bool goroutine_zones_pick(struct goroutine_zones *zones, size_t length, struct task_reading *reading,
                          goroutine_pick_list *picks);
/* Once they have been read. */
void goroutine_zones_score(struct goroutine_zones *zones, const goroutine_pick_list *picks);
