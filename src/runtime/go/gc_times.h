/* Tells a Go thread's waits for the collector from the others. A cycle stops the world twice, and the runtime keeps
 * both stops' bounds side by side: work.tSweepTerm to tMark, and tMarkTerm to tEnd. A thread that blocks in one of them
 * is stopped by it, until it ends. */
#pragma once

#include "elf/go_table.h"
#include "runtime/gc_pauses.h"

/* As linked. */
struct go_gc_times {
    uint64_t bounds;        /* 0 if they were not found */
    uint64_t monitor_start; /* sysmon, which only sleeps through a pause */
    uint64_t monitor_limit;
    struct elf_range code;
};

/* In the parser. */
struct go_gc_times go_gc_times_find(const struct elf_file *file, const struct go_table *table);

/* The stop that `time_ns` lies in. One that is not over ends at `now_ns`. */
struct gc_pause go_gc_pause_at(const struct pause_reading *reading, uint64_t time_ns, uint64_t now_ns);

/* Sets the runtime's probe, or the program's gap. */
void go_gc_times_attach(const struct go_gc_times *times, uint64_t bias, struct runtime *runtime,
                        struct program *program);

struct gc_pause go_gc_times_find_pause(const struct go_gc_times *times, uint64_t bias, struct runtime *runtime,
                                       const struct pause_query *query);
