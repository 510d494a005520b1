/* Which sources a program's allocation profile comes from. */
#pragma once

#include "collect/collector.h"
#include "model/alloc_marker.h"
#include "process/program.h"

/* False while a program that has only just started may still load the sampler. */
bool alloc_source_is_settled(struct program *program, uint64_t now_ns);

/* Its first source: the sampler, Go's records or else page faults. Those of program.measured_heaps come beside it. */
enum alloc_source alloc_source_of(struct program *program, struct engine *engine);

/* The name of a known allocator that is linked into its executable, or NULL. */
const char *alloc_source_built_in(struct program *program);
/* Page faults are also the only sign of what such an allocator does beside malloc. */
bool alloc_source_shows_faults(struct program *program, struct engine *engine);

static inline enum alloc_source alloc_source_of_block(const struct alloc_marker_block *block)
{
    return block->size & ALLOC_MARKER_PYTHON_BIT ? ALLOC_SOURCE_PYTHON : ALLOC_SOURCE_MALLOC;
}

enum alloc_obstacle {
    ALLOC_NO_SAMPLER,
    ALLOC_STATIC,
    ALLOC_OWN_ALLOCATOR,
    ALLOC_NO_PROBES, /* for any program */
    ALLOC_UNPROBED,
};

/* For a program that shows page faults: the cause to remove first. */
enum alloc_obstacle alloc_source_obstacle(struct program *program, struct engine *engine);

/* Tells the user why a program shows page faults, once for each executable. */
void alloc_source_explain(struct program *program, const struct collector_config *config);
