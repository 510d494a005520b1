/* One kind of perf event, opened for the whole node or for some processes, that writes to one set of buffers.
 *
 * A thread passes its events on to the threads and processes that it starts. One that starts while its process is
 * being added can get them both ways, so a reader must expect a record twice. One thread at a time. */
#pragma once

#include "base/array.h"
#include "base/hash_table.h"
#include "perf_event/cpu_rings.h"

struct event_set {
    struct perf_event_attr attributes;
    const struct cpu_rings *rings;
    ARRAY_OF(int) fds;
    /* Told of each process that a family is added without. May be NULL. */
    void (*on_refusal)(void *context, uint32_t pid);
    void *context;
};

/* A lack of privilege gives the code EACCES or EPERM. */
int event_set_add_node(struct event_set *set, struct error *error);
/* A process that has ended is no failure. */
int event_set_add_process(struct event_set *set, uint32_t pid, struct error *error);
/* Adds a set of PIDs, after putting their descendants in it. Passes over those that belong to somebody else. */
int event_set_add_family(struct event_set *set, struct hash_table *pids, struct error *error);

/* Also ends the events that were passed on. The set can be used again. */
void event_set_close(struct event_set *set);
