#include "runtime/task_census.h"

#include "base/clock.h"

#define FEWEST_UNKNOWN 1024
#define MAX_KINDS 4096
#define MAX_TASKS (256 * KIB)
#define STEPS_BETWEEN_CHECKS 64
/* For the rest of the reading. */
#define RESERVE_NS (100 * NS_PER_MS)

bool task_census_begin(struct task_census *census, struct task_reading *reading, size_t unknown_count)
{
    if (unknown_count < FEWEST_UNKNOWN || reading->census_cost_ns >= reading->census_allowance_ns)
        return false;
    *census = (struct task_census){reading, clock_thread_cpu_ns(), .kinds = HASH_TABLE_OF(struct task_kind, signature)};
    return true;
}

bool task_census_goes_on(struct task_census *census)
{
    struct task_reading *reading = census->reading;
    if (census->steps++ % STEPS_BETWEEN_CHECKS)
        return true;
    reading->is_census_cut_short = clock_monotonic_ns() + RESERVE_NS >= reading->deadline_ns;
    return census->tasks.count < MAX_TASKS && !reading->is_census_cut_short &&
           clock_thread_cpu_ns() - census->start_cpu_ns + reading->census_cost_ns < reading->census_allowance_ns;
}

void task_census_add(struct task_census *census, uint32_t place, uint64_t signature)
{
    struct task_kind *kind = hash_table_find(&census->kinds, &signature);
    if (!kind && signature && census->kinds.count < MAX_KINDS)
        kind = hash_table_insert(&census->kinds, &signature, NULL);
    if (kind && array_push(&census->tasks, (struct counted_task){place, hash_table_index(&census->kinds, kind)}))
        kind->count++;
}

const struct task_kind *task_census_kind(const struct task_census *census, struct counted_task task)
{
    return hash_table_at(&census->kinds, task.kind);
}

void task_census_end(struct task_census *census)
{
    hash_table_clear(&census->kinds);
    array_clear(&census->tasks);
    census->reading->census_cost_ns += clock_thread_cpu_ns() - census->start_cpu_ns;
}
