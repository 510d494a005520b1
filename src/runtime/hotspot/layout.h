/* Where one running JVM keeps what is needed to walk and to name its frames. */
#pragma once

#include "runtime/hotspot/settings.h"
#include "runtime/hotspot/vm_tables.h"

#define HOTSPOT_KNOWN_VERSIONS "17, 21 or 25 to 27"

/* What only the host needs. */
struct hotspot_layout {
    uint32_t version;
    uint32_t const_method_bytes;
    uint32_t record_bytes; /* of a PcDesc */
    struct hotspot_field block_used;
    struct hotspot_field method_flags, method_words, source_file_index, symbol_length, symbol_text;
    struct hotspot_field nmethod_method, records, records_end, scopes, record_pc, record_scope;
    /* Debug records count from one base and the list of methods from another. Without these, both are the nmethod. */
    struct hotspot_field debug_base, metadata_base;
    struct hotspot_field metadata;
};

enum hotspot_readiness {
    HOTSPOT_READY,
    HOTSPOT_STARTING,
    HOTSPOT_UNKNOWN_VERSION, /* layout->version is set */
    HOTSPOT_UNKNOWN_BUILD,   /* likewise */
};

enum hotspot_readiness hotspot_layout_read(const struct vm_tables *tables, struct process_access *access,
                                           struct hotspot_settings *settings, struct hotspot_layout *layout);
