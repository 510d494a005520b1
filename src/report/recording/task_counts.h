/* How the number of suspended tasks under each stack of each process moves from window to window. A window's count is
 * its mean: task_wait over its length. Not thread-safe. */
#pragma once

#include "base/array.h"
#include "base/hash_table.h"

struct task_counts {
    struct hash_table stacks;
    struct hash_table processes;
    ARRAY_OF(uint32_t) open_stacks; /* those with a value in the open window */
    uint32_t window_count;
};

struct task_growth {
    uint32_t process;
    uint32_t stack;
    double first; /* in the first window that had any */
    double last;
    uint32_t rises;
    uint32_t steps; /* from one window to the next */
};

typedef ARRAY_OF(struct task_growth) task_growth_list;

void task_counts_init(struct task_counts *counts);
void task_counts_clear(struct task_counts *counts);

/* False without memory. */
bool task_counts_add(struct task_counts *counts, uint32_t process, uint32_t stack, int64_t wait_ns);
void task_counts_close_window(struct task_counts *counts, int64_t duration_ns);

/* The stacks whose count only rises, the most first. Sets `failed` without memory. */
task_growth_list task_counts_growth(const struct task_counts *counts, bool *failed);
