/* One reading of /proc/PID/maps, on a thread of its own. The kernel makes it wait for as long as the process is in the
 * middle of changing its mappings, so the thread can be left behind, and a late result is still good. Thread-safe. */
#pragma once

#include <limits.h>

#include "base/array.h"
#include "process/proc_files.h"
#include "process/resource.h"
#include "process/title.h"

struct maps_snapshot {
    struct title title;
    uint32_t tid; /* through which it was read */
    char executable_path[PATH_MAX];
    ARRAY_OF(struct mapping_report) mappings;
    bool is_cut;     /* there were more than fit */
    uint64_t cpu_ns; /* what it took */
};

struct maps_reading;

/* Reads the mappings unless `max_bytes` is 0, and the title unless `access` is NULL. Brings `resource` up to date,
 * which may be NULL. NULL without memory or a thread. */
struct maps_reading *maps_reading_start(uint32_t pid, size_t max_bytes, struct process_access *access,
                                        struct resource *resource);
struct maps_reading *maps_reading_hold(struct maps_reading *reading);
void maps_reading_release(struct maps_reading *reading); /* accepts NULL */

/* It has made no progress for a second, or has taken ten. */
bool maps_reading_is_overdue(const struct maps_reading *reading);
/* Until it has finished or may be overdue, or until the deadline. Times are those of clock_monotonic_ns. */
void maps_reading_wait(struct maps_reading *reading, uint64_t deadline_ns);
/* NULL unless it had finished by then. Holds as long as the reading. */
const struct maps_snapshot *maps_reading_result(const struct maps_reading *reading, uint64_t time_ns);
