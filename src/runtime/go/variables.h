/* Finds the runtime's profiling variables through the code that uses them, since stripping leaves only the names of
 * functions. */
#pragma once

#include "elf/go_table.h"

#define GO_MAX_CANDIDATES 16

/* Linked addresses; 0 for one that was not found. */
struct go_variables {
    uint64_t sampling_rate; /* MemProfileRate */
    /* Only where mutex records are stored unscaled, as before Go 1.20. */
    uint64_t mutex_rate;
    /* The heads of the lists of records are among these. A list's first record says which it is. */
    uint64_t candidates[GO_MAX_CANDIDATES];
    size_t candidate_count;
};

struct go_variables go_variables_find(const struct elf_file *file, const struct go_table *table);
