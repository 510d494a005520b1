#include "report/recording/trends.h"

#include <math.h>

#define SMALLEST_RISE 0.5
#define FEWEST_STEPS 2
#define RISING_SHARE 0.75 /* of the steps: a pool that fills and levels off has fewer */
#define FALL_SHARE 0.1    /* of the growth, for the error of sampling */
/* N tasks or sampled blocks that come and go at random vary by the root of N. */
#define DEVIATIONS 3
#define LARGEST_RISE_SHARE 0.75 /* of the growth: a process that started in its first window has one such step */
#define FEWEST_PICKS 4000       /* that a window's counts rest on, where a process has more tasks */

struct trend_process {
    uint32_t number;
    uint32_t window_count; /* in which it had tasks */
    uint32_t last_window;  /* its index + 1 */
    int64_t duration_ns;   /* of that one */
    bool is_cut_short;     /* that one is much shorter than the one before */
    double open_sum;
    double total; /* its count of tasks in that one */
};

struct trend {
    struct {
        uint32_t process;
        uint32_t subject;
    } key;
    uint32_t stack;
    int64_t stack_value;
    uint32_t window_count; /* its process's, as of `latest` */
    bool is_open;
    double open_sum;
    /* It is not yet in the rest, since a process's last window may have outlasted it. */
    double latest;
    double latest_total;
    int64_t latest_ns;

    bool has_begun;
    struct steady_rise growth;
    double peak;
    double deepest_fall;
    double largest_rise;
    double first_total;
    double last_total;
};

void trends_init(struct trends *trends, double sample_bytes)
{
    *trends = (struct trends){.sample_bytes = sample_bytes,
                              .entries = HASH_TABLE_OF(struct trend, key),
                              .processes = HASH_TABLE_OF(struct trend_process, number)};
}

void trends_clear(struct trends *trends)
{
    hash_table_clear(&trends->entries);
    hash_table_clear(&trends->processes);
    array_clear(&trends->open_entries);
}

bool trends_add(struct trends *trends, uint32_t process, uint32_t subject, uint32_t stack, int64_t value)
{
    struct trend_process *owner = hash_table_insert(&trends->processes, &process, NULL);
    if (!owner)
        return false;
    owner->open_sum += (double)value;
    struct trend *entry = hash_table_insert(&trends->entries, (uint32_t[]){process, subject}, NULL);
    if (!entry || (!entry->is_open && !array_push(&trends->open_entries, hash_table_index(&trends->entries, entry))))
        return false;
    entry->is_open = true;
    entry->open_sum += (double)value;
    if (value > entry->stack_value) {
        entry->stack = stack;
        entry->stack_value = value;
    }
    return true;
}

static void take_step(struct trend *entry, double count)
{
    if (entry->has_begun) {
        entry->growth.steps++;
        entry->growth.duration_ns += (double)entry->latest_ns;
        entry->growth.rises += count >= entry->growth.last + SMALLEST_RISE;
        entry->largest_rise = fmax(entry->largest_rise, count - entry->growth.last);
    } else {
        entry->growth = (struct steady_rise){entry->key.process, .first = count};
        entry->first_total = entry->latest_total;
        entry->has_begun = true;
    }
    entry->last_total = entry->latest_total;
    entry->growth.last = count;
    entry->peak = fmax(entry->peak, count);
    entry->deepest_fall = fmax(entry->deepest_fall, entry->peak - count);
}

void trends_close_window(struct trends *trends, int64_t duration_ns)
{
    double unit = trends->sample_bytes ?: (double)duration_ns;
    trends->window_count++;
    for (size_t i = 0; i < trends->open_entries.count; i++) {
        struct trend *entry = hash_table_at(&trends->entries, trends->open_entries.items[i]);
        struct trend_process *process = hash_table_find(&trends->processes, &entry->key.process);
        if (process->last_window != trends->window_count) {
            process->last_window = trends->window_count;
            process->window_count++;
            process->is_cut_short = duration_ns < process->duration_ns / 2;
            process->duration_ns = duration_ns;
            process->total = unit > 0 ? process->open_sum / unit : 0;
            process->open_sum = 0;
        }
        if (entry->window_count)
            take_step(entry, entry->latest);
        if (entry->window_count && entry->window_count + 1 < process->window_count)
            take_step(entry, 0);
        entry->window_count = process->window_count;
        entry->latest = unit > 0 ? entry->open_sum / unit : 0;
        entry->latest_ns = duration_ns;
        entry->latest_total = process->total;
        entry->open_sum = 0;
        entry->is_open = false;
    }
    trends->open_entries.count = 0;
}

static struct trend finish(const struct trends *trends, struct trend entry)
{
    const struct trend_process *process = hash_table_find(&trends->processes, &entry.key.process);
    bool is_last_partial = process->is_cut_short || process->last_window != trends->window_count;
    uint32_t missed = process->window_count - entry.window_count;
    if (missed || !is_last_partial || entry.latest >= entry.growth.last + SMALLEST_RISE)
        take_step(&entry, entry.latest);
    if (missed > is_last_partial)
        take_step(&entry, 0);
    return entry;
}

/* An error of sampling moves tasks from one stack to another, and leaves their total. */
static bool may_be_sampling_error(const struct trend *entry, double gain)
{
    double others = entry->last_total - entry->growth.last;
    return entry->last_total - entry->first_total < gain / 2 &&
           gain < DEVIATIONS * sqrt(2 * entry->growth.last * fmax(others, 0) / FEWEST_PICKS);
}

static bool only_rises(const struct trend *entry)
{
    const struct steady_rise *growth = &entry->growth;
    double gain = growth->last - growth->first;
    return growth->steps >= FEWEST_STEPS && growth->rises >= RISING_SHARE * growth->steps &&
           gain >= DEVIATIONS * sqrt(growth->last) && entry->deepest_fall <= FALL_SHARE * gain &&
           entry->largest_rise <= LARGEST_RISE_SHARE * gain && !may_be_sampling_error(entry, gain);
}

static int compare_growth(const void *first, const void *second)
{
    const struct steady_rise *a = first, *b = second;
    double gain_a = a->last - a->first, gain_b = b->last - b->first;
    return gain_a != gain_b ? (gain_a > gain_b ? -1 : 1) : (a->stack > b->stack) - (a->stack < b->stack);
}

steady_rise_list trends_steady_rises(const struct trends *trends, bool *failed)
{
    steady_rise_list list = {0};
    for (size_t i = 0; i < trends->entries.count; i++) {
        struct trend entry = finish(trends, *(struct trend *)hash_table_at(&trends->entries, i));
        if (!only_rises(&entry))
            continue;
        double unit = trends->sample_bytes ?: 1;
        entry.growth.stack = entry.stack;
        entry.growth.first *= unit;
        entry.growth.last *= unit;
        entry.growth.total = entry.last_total * unit;
        *failed |= !array_push(&list, entry.growth);
    }
    if (list.count)
        qsort(list.items, list.count, sizeof(*list.items), compare_growth);
    return list;
}
