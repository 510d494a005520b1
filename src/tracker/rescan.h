/* Reads from /proc what perf's reports have not told: at the start, and after some were lost. One thread at a time. */
#pragma once

#include "process/process_table.h"
#include "tracker/tracker_config.h"

/* All zeros but for the first two is a table that lacks nothing. */
struct rescan {
    const struct tracker_config *config;
    struct process_table *table;

    bool census_is_due;
    uint64_t lost_since_ns; /* while it is */
    uint64_t census_allowed_ns;
    bool round_is_due;
    pid_list round; /* the processes whose mappings are still to be read again, the next one last */
    uint64_t round_allowed_ns;
};

void rescan_clear(struct rescan *rescan);

/* Reads each followed process that the table does not have. */
int rescan_find_new(struct rescan *rescan, struct error *error);

/* Reports from this time on may be missing. */
void rescan_note_loss(struct rescan *rescan, uint64_t since_ns);
/* Does as much as may be done now, up to the next process whose mappings have to be waited for. */
void rescan_advance(struct rescan *rescan, uint64_t round_end_ns);
/* When there is more to do; CLOCK_NEVER once the table lacks nothing. */
uint64_t rescan_due_ns(const struct rescan *rescan);
