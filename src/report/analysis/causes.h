/* The processes that a CPU quota or a garbage collector held back. Running out of memory marks the catalog. */
#pragma once

#include "report/analysis/tally.h"
#include "report/recording/recording.h"

struct held_process {
    uint32_t cause; /* a text */
    uint32_t process;
    int64_t held_ns; /* over all its threads */
    int64_t worst_thread_ns;
    size_t thread_count;
    struct tally functions; /* sorted */
};

typedef ARRAY_OF(struct held_process) held_list;

/* The most held first. */
held_list causes_make(const struct recording *recording, size_t max_count);
void causes_clear(held_list *list);
