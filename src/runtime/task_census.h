/* Sorts a large crowd of tasks into kinds, so that later readings can pick from each kind apart. Among 100,000 tasks
 * that wait for work, chance would seldom pick one of the few that serve requests. One thread at a time. */
#pragma once

#include "base/array.h"
#include "base/hash_table.h"
#include "runtime/task_reading.h"

/* A kind with fewer tasks is rare. */
#define TASK_CENSUS_COMMON 256

struct task_kind {
    uint64_t signature;
    size_t count;
};

struct counted_task {
    uint32_t place; /* the caller's */
    uint32_t kind;
};

struct task_census {
    struct task_reading *reading;
    uint64_t start_cpu_ns;
    size_t steps;
    struct hash_table kinds;
    ARRAY_OF(struct counted_task) tasks;
};

/* False, with nothing to end, unless so many tasks of unknown kind are worth a census and the reading can afford it. */
bool task_census_begin(struct task_census *census, struct task_reading *reading, size_t unknown_count);
/* To be asked before each task or page. A census that stops early is as good for the tasks that it has met. */
bool task_census_goes_on(struct task_census *census);
/* Tasks that wait in one place have one signature. 0 is none, and adds nothing. */
void task_census_add(struct task_census *census, uint32_t place, uint64_t signature);
const struct task_kind *task_census_kind(const struct task_census *census, struct counted_task task);
void task_census_end(struct task_census *census);

static inline uint64_t task_signature_add(uint64_t signature, uint64_t word)
{
    return ((signature ^ signature >> 29) + word) * 0x9e3779b97f4a7c15ULL;
}
