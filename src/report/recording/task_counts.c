#include "report/recording/task_counts.h"

#include <math.h>

#define SMALLEST_RISE 0.5
#define FEWEST_STEPS 2
#define RISING_SHARE 0.75 /* of the steps: a pool that fills and levels off has fewer */
#define FALL_SHARE 0.1    /* of the growth, for the error of sampling */
/* N tasks that come and go at random vary by the root of N. */
#define DEVIATIONS 3
#define LARGEST_RISE_SHARE 0.75 /* of the growth: a process that started in its first window has one such step */
#define FEWEST_PICKS 4000       /* that a window's counts rest on, where a process has more tasks */

struct task_process {
    uint32_t number;
    uint32_t window_count; /* in which it had tasks */
    uint32_t last_window;  /* its index + 1 */
    int64_t duration_ns;   /* of that one */
    bool is_cut_short;     /* that one is much shorter than the one before */
    double open_ns;
    double total; /* its count of tasks in that one */
};

struct counted_stack {
    struct {
        uint32_t process;
        uint32_t stack;
    } key;
    uint32_t window_count; /* its process's, as of `latest` */
    bool is_open;
    double open_ns;
    /* It is not yet in the rest, since a process's last window may have outlasted it. */
    double latest;
    double latest_total;

    bool has_begun;
    struct task_growth growth;
    double peak;
    double deepest_fall;
    double largest_rise;
    double first_total;
    double last_total;
};

void task_counts_init(struct task_counts *counts)
{
    *counts = (struct task_counts){.stacks = HASH_TABLE_OF(struct counted_stack, key),
                                   .processes = HASH_TABLE_OF(struct task_process, number)};
}

void task_counts_clear(struct task_counts *counts)
{
    hash_table_clear(&counts->stacks);
    hash_table_clear(&counts->processes);
    array_clear(&counts->open_stacks);
}

bool task_counts_add(struct task_counts *counts, uint32_t process, uint32_t stack, int64_t wait_ns)
{
    struct task_process *owner = hash_table_insert(&counts->processes, &process, NULL);
    if (!owner)
        return false;
    owner->open_ns += (double)wait_ns;
    struct counted_stack *entry = hash_table_insert(&counts->stacks, (uint32_t[]){process, stack}, NULL);
    if (!entry || (!entry->is_open && !array_push(&counts->open_stacks, hash_table_index(&counts->stacks, entry))))
        return false;
    entry->is_open = true;
    entry->open_ns += (double)wait_ns;
    return true;
}

static void take_step(struct counted_stack *entry, double count)
{
    if (entry->has_begun) {
        entry->growth.steps++;
        entry->growth.rises += count >= entry->growth.last + SMALLEST_RISE;
        entry->largest_rise = fmax(entry->largest_rise, count - entry->growth.last);
    } else {
        entry->growth = (struct task_growth){entry->key.process, entry->key.stack, .first = count};
        entry->first_total = entry->latest_total;
        entry->has_begun = true;
    }
    entry->last_total = entry->latest_total;
    entry->growth.last = count;
    entry->peak = fmax(entry->peak, count);
    entry->deepest_fall = fmax(entry->deepest_fall, entry->peak - count);
}

void task_counts_close_window(struct task_counts *counts, int64_t duration_ns)
{
    counts->window_count++;
    for (size_t i = 0; i < counts->open_stacks.count; i++) {
        struct counted_stack *entry = hash_table_at(&counts->stacks, counts->open_stacks.items[i]);
        struct task_process *process = hash_table_find(&counts->processes, &entry->key.process);
        if (process->last_window != counts->window_count) {
            process->last_window = counts->window_count;
            process->window_count++;
            process->is_cut_short = duration_ns < process->duration_ns / 2;
            process->duration_ns = duration_ns;
            process->total = duration_ns > 0 ? process->open_ns / (double)duration_ns : 0;
            process->open_ns = 0;
        }
        if (entry->window_count)
            take_step(entry, entry->latest);
        if (entry->window_count && entry->window_count + 1 < process->window_count)
            take_step(entry, 0);
        entry->window_count = process->window_count;
        entry->latest = duration_ns > 0 ? entry->open_ns / (double)duration_ns : 0;
        entry->latest_total = process->total;
        entry->open_ns = 0;
        entry->is_open = false;
    }
    counts->open_stacks.count = 0;
}

static struct counted_stack finish(const struct task_counts *counts, struct counted_stack entry)
{
    const struct task_process *process = hash_table_find(&counts->processes, &entry.key.process);
    bool is_last_partial = process->is_cut_short || process->last_window != counts->window_count;
    uint32_t missed = process->window_count - entry.window_count;
    if (missed || !is_last_partial || entry.latest >= entry.growth.last + SMALLEST_RISE)
        take_step(&entry, entry.latest);
    if (missed > is_last_partial)
        take_step(&entry, 0);
    return entry;
}

/* An error of sampling moves tasks from one stack to another, and leaves their total. */
static bool may_be_sampling_error(const struct counted_stack *entry, double gain)
{
    double others = entry->last_total - entry->growth.last;
    return entry->last_total - entry->first_total < gain / 2 &&
           gain < DEVIATIONS * sqrt(2 * entry->growth.last * fmax(others, 0) / FEWEST_PICKS);
}

static bool only_rises(const struct counted_stack *entry)
{
    const struct task_growth *growth = &entry->growth;
    double gain = growth->last - growth->first;
    return growth->steps >= FEWEST_STEPS && growth->rises >= RISING_SHARE * growth->steps &&
           gain >= DEVIATIONS * sqrt(growth->last) && entry->deepest_fall <= FALL_SHARE * gain &&
           entry->largest_rise <= LARGEST_RISE_SHARE * gain && !may_be_sampling_error(entry, gain);
}

static int compare_growth(const void *first, const void *second)
{
    const struct task_growth *a = first, *b = second;
    double gain_a = a->last - a->first, gain_b = b->last - b->first;
    return gain_a != gain_b ? (gain_a > gain_b ? -1 : 1) : (a->stack > b->stack) - (a->stack < b->stack);
}

task_growth_list task_counts_growth(const struct task_counts *counts, bool *failed)
{
    task_growth_list list = {0};
    for (size_t i = 0; i < counts->stacks.count; i++) {
        struct counted_stack entry = finish(counts, *(struct counted_stack *)hash_table_at(&counts->stacks, i));
        if (only_rises(&entry))
            *failed |= !array_push(&list, entry.growth);
    }
    if (list.count)
        qsort(list.items, list.count, sizeof(*list.items), compare_growth);
    return list;
}
