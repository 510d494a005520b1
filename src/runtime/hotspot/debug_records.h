/* What HotSpot's compilers record about places in an nmethod's code. */
#pragma once

#include "runtime/hotspot/layout.h"

struct hotspot_records {
    const struct hotspot_layout *layout;
    struct runtime_walk *walk;
    uint64_t code;
    uint64_t first;
    uint64_t count;
    uint64_t scopes;
    uint64_t methods;
};

/* One method of those that are inlined into each other at a place. */
struct hotspot_scope {
    uint32_t caller; /* a scope's offset, or 0 */
    uint32_t bytecode_index;
    uint64_t method;
    bool has_values; /* as only those of calls and safepoints have */
};

void hotspot_records_init(struct hotspot_records *records, const struct hotspot_layout *layout,
                          struct runtime_walk *walk, uint64_t nmethod);
/* The offset of the innermost scope for the instruction at this offset in the code, or 0. */
uint32_t hotspot_records_find(const struct hotspot_records *records, uint32_t code_offset);
bool hotspot_records_scope(const struct hotspot_records *records, uint32_t offset, struct hotspot_scope *scope);
