/* How much of a JVM's heap was in use after its last collection. */
#pragma once

#include "model/process_memory.h"
#include "runtime/hotspot/vm_tables.h"

/* The way from a static variable or the CollectedHeap to one space. Each is an offset but `generation`, which is an
 * address for the Parallel collector. */
struct heap_space_path {
    uint64_t generation, space;
};

struct heap_usage_layout {
    uint64_t heap; /* the address of the pointer to the CollectedHeap; 0 if the layout is not known */
    uint64_t max_bytes;
    uint64_t is_collecting, collections, used_at_last_gc; /* the last is 0 before Java 17 */
    bool has_spaces, has_static_generations;
    struct heap_space_path survivors, old;
    uint64_t space_bottom, space_top;
};

void heap_usage_layout_read(struct heap_usage_layout *layout, const struct vm_tables *tables, uint32_t version,
                            struct process_access *access);

/* Leaves `heap` as it is if the JVM cannot be read. */
void heap_usage_read(const struct heap_usage_layout *layout, struct process_access *access,
                     struct collected_heap *heap);
