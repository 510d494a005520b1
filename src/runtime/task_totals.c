/*
 * A window's close scales each program's sums from the turns that were read to the time that it lived in the window.
 * That makes up for turns that cross the window's bounds, came late or failed, and gives a task that waited throughout
 * exactly the window's length.
 *
 * Among many programs a turn is longer than a window, and there is nothing to scale. Then the latest reading stands for
 * the rest of the window. So it lags, and leans a little to dear readings, which stand for longer.
 */
#include "runtime/task_totals.h"

#include <math.h>

#include "runtime/task_reading.h"

struct task_counts {
    struct sample_key stack; /* in `stacks` */
    double values[TASK_VALUES];
};

struct task_row {
    struct task_row_key {
        struct task_account *account;
        struct sample_key stack;
    } key;
    double ns[TASK_VALUES];
};

void task_totals_init(struct task_totals *totals, size_t max_bytes)
{
    *totals = (struct task_totals){.max_bytes = max_bytes, .rows = HASH_TABLE_OF(struct task_row, key)};
}

static bool make_stacks(struct task_totals *totals)
{
    return totals->stacks || (totals->stacks = sample_set_new(totals->max_bytes / 2));
}

static struct task_row *find_row(struct task_totals *totals, struct task_row_key key)
{
    struct task_row *row = hash_table_find(&totals->rows, &key);
    if (!row && hash_table_bytes(&totals->rows) + totals->last_bytes >
                    totals->max_bytes / 2 + sample_set_context_bytes(totals->stacks))
        key.stack = (struct sample_key){.stack = sample_set_add_marker(totals->stacks, MARKER_OVERFLOW),
                                        .variant = key.stack.variant};
    return row ? row : hash_table_insert(&totals->rows, &key, NULL);
}

void task_totals_forget_last(struct task_totals *totals, struct task_account *account)
{
    totals->last_bytes -= array_bytes(&account->last);
    array_clear(&account->last);
    account->has_last = false;
}

bool task_totals_add(struct task_totals *totals, struct task_account *account, struct sample_set *found,
                     uint64_t turn_ns, uint64_t read_ns)
{
    task_totals_forget_last(totals, account);
    size_t count = sample_set_row_count(found);
    account->has_last = totals->last_bytes + count * sizeof(struct task_counts) <= totals->max_bytes / 4 &&
                        array_reserve(&account->last, count);
    totals->last_bytes += array_bytes(&account->last);
    for (size_t i = 0; i < count; i++) {
        const struct sample_row *tasks = sample_set_row(found, i);
        if (sample_row_is_empty(tasks))
            continue;
        struct task_row *row =
            make_stacks(totals)
                ? find_row(totals, (struct task_row_key){account, sample_set_import(totals->stacks, found, tasks->key)})
                : NULL;
        if (!row) {
            task_totals_forget_last(totals, account);
            return false;
        }
        /* A request may be long over in the time that the last reading comes to stand for. */
        struct task_counts counts = {.stack = sample_set_without_context(totals->stacks, row->key.stack)};
        for (size_t value = 0; value < TASK_VALUES; value++) {
            counts.values[value] = (double)tasks->values[value] / TASK_READING_ONE;
            row->ns[value] += counts.values[value] * (double)turn_ns;
        }
        if (account->has_last)
            account->last.items[account->last.count++] = counts;
        account->has_rows = true;
    }
    if (totals->stacks)
        sample_set_counters(totals->stacks)->contexts_dropped += sample_set_counters(found)->contexts_dropped;
    account->read_ns += (double)read_ns;
    return true;
}

static void write_row(struct sample_set *tasks, struct sample_key key, uint32_t thread,
                      const double amounts[TASK_VALUES], double scale)
{
    key.thread = thread;
    int64_t *values = sample_set_values(tasks, key);
    for (size_t value = 0; value < TASK_VALUES; value++)
        values[value] += llround(fmin(amounts[value] * scale, 0x1p52));
}

void task_totals_settle(struct task_account *account, uint64_t life_ns, uint32_t thread, struct sample_set *tasks)
{
    bool needs_last = account->has_last && account->read_ns < (double)life_ns / 2;
    account->thread = thread;
    account->scale = needs_last ? 1 : (double)life_ns / fmax(account->read_ns, 1);
    for (size_t i = 0; needs_last && i < account->last.count; i++)
        write_row(tasks, account->last.items[i].stack, thread, account->last.items[i].values,
                  (double)life_ns - account->read_ns);
}

void task_totals_write(const struct task_totals *totals, struct sample_set *tasks)
{
    for (size_t i = 0; i < totals->rows.count; i++) {
        const struct task_row *row = hash_table_at(&totals->rows, i);
        write_row(tasks, row->key.stack, row->key.account->thread, row->ns, row->key.account->scale);
    }
}

struct sample_set *task_totals_restart(struct task_totals *totals)
{
    struct sample_set *stacks = totals->stacks;
    totals->stacks = NULL;
    hash_table_clear(&totals->rows);
    return stacks;
}

void task_totals_carry_over(struct task_totals *totals, struct task_account *account, const struct sample_set *stacks)
{
    account->read_ns = 0;
    account->has_rows = false;
    if (account->last.count && !make_stacks(totals))
        task_totals_forget_last(totals, account);
    for (size_t i = 0; i < account->last.count; i++)
        account->last.items[i].stack = sample_set_import(totals->stacks, stacks, account->last.items[i].stack);
}
