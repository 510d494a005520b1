/* The values of a JVM's -XX options, as given or as it chose them. */
#pragma once

#include "runtime/hotspot/vm_tables.h"

struct vm_flag {
    const char *name;
    size_t bytes;
    uint64_t value; /* stays as it is if this release lacks the option */
};

/* False if the table cannot be read. */
bool vm_flags_read(const struct vm_tables *tables, struct process_access *access, struct vm_flag *flags, size_t count);
