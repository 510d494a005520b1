/* How the engine can see a runtime's allocations without anything being loaded into it. */
#pragma once

#include "model/heap_sites.h"
#include "process/program.h"

struct heap_sites {
    uint64_t addresses[HEAP_SITE_KINDS]; /* as linked, by enum heap_site_kind; 0 for a kind that it lacks */
    const struct coverage_gap *refusal;  /* why the file cannot be probed, or NULL */
};

/* All zeros for a runtime that has none. */
struct heap_probe {
    enum alloc_source source;
    uint64_t code_address; /* in the process, within the file that has the sites */
    struct heap_sites sites;
    struct tlab_layout layout;
};

/* The program's heap of this source is not measured, for a reason that is a constant. NULL takes that back. */
static inline void heap_probe_refuse(struct program *program, enum alloc_source source, const struct coverage_gap *gap)
{
    program->heap_refusals[source] = gap;
}
