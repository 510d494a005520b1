/* Brings stored allocation profiles up to date. Before touched_pages and touched_space existed, a page fault counted
 * in alloc_objects and alloc_space, and only the label source=pagefault told it from an allocation. */
#pragma once

#include "base/error.h"
#include "pprof/pprof.h"

/* Whether it counts page faults in alloc_*. This tells such a file from the heap profiles of other writers. */
bool pprof_counts_faults_as_allocations(const struct pprof *profile);

/* Appends touched_* for each of alloc_* that has none, and moves the page faults there. Takes ownership, and returns
 * the same profile if there is nothing to append. NULL if `profile` is, so that it can wrap pprof_decode, and when out
 * of memory. */
struct pprof *pprof_upgrade_alloc(struct pprof *profile, struct error *error);
