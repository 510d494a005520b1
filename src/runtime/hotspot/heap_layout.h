/* Where one running JVM keeps what is needed to read objects in its heap. Only from version 21. */
#pragma once

#include "runtime/hotspot/vm_tables.h"

/* One of the two collectors that are called ZGC. */
struct hotspot_zgc_layout {
    uint64_t globals; /* the address of a pointer to the addresses of its masks; 0 if the JVM lacks the collector */
    uint32_t offset_mask, good_mask;
    uint32_t table, heap_end; /* in the CollectedHeap: a table with a word for each granule, and its own end */
    uint32_t forwarding_bytes, forwarding_start, forwarding_shift, forwarding_length;
};

/* Each is the address of a variable, or else an offset. */
struct hotspot_heap_layout {
    bool is_known;
    uint64_t flags, flag_count, heap, thread_list, thread_class;
    uint64_t reference_base, reference_shift, class_base, class_shift;
    uint32_t flag_bytes, flag_name, flag_value;
    uint32_t heap_bounds, heap_is_collecting, heap_collections;
    uint32_t thread_count, threads, thread_object, thread_native, native_id;
    uint32_t class_name, class_shape, class_super, class_mirror, class_loader, class_next, class_fields, class_pool;
    uint32_t loader_classes, pool_bytes, symbol_length, symbol_text;
    struct hotspot_zgc_layout zgc, old_zgc; /* with generations, and without */
};

void hotspot_heap_layout_read(const struct vm_tables *tables, struct hotspot_heap_layout *layout);
