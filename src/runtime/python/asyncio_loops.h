/* Finds the event loops that a process's threads are running. Only their tasks wait for anything: those of a loop that
 * has stopped, or that a fork has copied, will not run. One thread at a time. */
#pragma once

#include "base/array.h"
#include "runtime/python/asyncio_objects.h"

struct asyncio_loop {
    uint64_t address;
    uint64_t interpreter;
};

/* All zeros is empty. */
struct asyncio_loops {
    ARRAY_OF(struct asyncio_loop) running; /* those of one interpreter are together */
    ARRAY_OF(uint64_t) newest_tasks;       /* from 3.14, of each thread's list */
    uint32_t own_pid;                      /* the rest are 0 until they are needed */
    uint32_t list_offset;
};

/* False if the threads could not be read. */
bool asyncio_loops_read(struct asyncio_loops *loops, struct asyncio_reader *reader, uint32_t pid);
/* NULL unless it is running. */
const struct asyncio_loop *asyncio_loops_find(const struct asyncio_loops *loops, uint64_t address);
void asyncio_loops_clear(struct asyncio_loops *loops);
