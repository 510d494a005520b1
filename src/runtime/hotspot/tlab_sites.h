/* Where a JVM's threads take a new TLAB, their own part of the heap, or allocate beside it. */
#pragma once

#include "runtime/hotspot/vm_tables.h"
#include "runtime/runtime.h"

struct heap_sites tlab_sites_find(const struct elf_file *file);

/* For a JVM that has started. If it is not to be probed, the program is told why, and the result is all zeros. */
struct heap_probe tlab_sites_make_probe(const struct heap_sites *sites, const struct vm_tables *tables,
                                        const struct runtime_candidate *candidate);
