/* Watches the JVM's count of unloaded classes. Only after it has changed can an address hold another method. */
#pragma once

#include "base/clock.h"
#include "runtime/hotspot/vm_tables.h"

struct hotspot_unloading {
    struct system_clock time;
    uint64_t counter; /* its address; 0 in a JVM that keeps no performance data */
    uint64_t count;
    uint64_t noticed_ns; /* when it was last found to have changed */
};

void hotspot_unloading_init(struct hotspot_unloading *unloading, const struct vm_tables *tables,
                            struct process_access *access);
/* Gives the time since which no class has been unloaded. */
uint64_t hotspot_unloading_check(struct hotspot_unloading *unloading, struct process_access *access);
