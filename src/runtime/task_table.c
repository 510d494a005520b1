/*
 * Short runs of slots are picked at random. With a history, those leave out the slots that have changed lately, and a
 * pass over the whole table picks among just these. The pass reads only the table, which is cheap beside reading tasks.
 * Each slot belongs to one of the two by what the last pass left, so a history that is wrong adds noise and no bias.
 */
#include "runtime/task_table.h"

#include <math.h>
#include <string.h>

#define MAX_SLOTS (UINT64_C(1) << 26)
/* Neighbouring slots cost one read together. */
#define ENTRIES_IN_A_RUN 2

#define FEWEST_ENTRIES_WITH_HISTORY 2048
#define MAX_SLOTS_WITH_HISTORY (UINT64_C(1) << 19)
#define RECENT_READINGS 64
#define PASS_BYTES (32 * KIB)

struct sampling {
    struct task_reading *reading;
    struct memory_cache *pages;
    const struct task_table *table;
    const struct slot_history *past; /* or NULL */
    task_slot_visitor *visit;
    void *context;
};

static uint8_t digest_of(const uint8_t *slot, size_t slot_bytes)
{
    uint64_t word = 0;
    if (slot_bytes < sizeof(word))
        memcpy(&word, slot, sizeof(uint32_t));
    else
        memcpy(&word, slot, sizeof(word));
    return word ? (uint8_t)(word * 0x9e3779b97f4a7c15ULL >> 56) | 1 : 0;
}

static bool is_recent(struct slot_history past, uint8_t digest)
{
    return past.recent_for || past.digest != digest;
}

static bool visit_run(const struct sampling *sampling, size_t slot, size_t end, double weight)
{
    size_t slot_bytes = sampling->table->slot_bytes;
    while (slot < end) {
        memory_cache_expire(sampling->pages);
        uint64_t address = sampling->table->address + slot * slot_bytes;
        const uint8_t *view = memory_cache_view(sampling->pages, address);
        if (!view || task_reading_is_overdue(sampling->reading))
            return false;
        size_t left_bytes = MEMORY_CACHE_PAGE_BYTES - address % MEMORY_CACHE_PAGE_BYTES;
        size_t page_end = MIN(end, slot + (left_bytes + slot_bytes - 1) / slot_bytes);
        for (; slot < page_end; slot++, view += slot_bytes) {
            uint8_t digest = digest_of(view, slot_bytes);
            if (digest && !(sampling->past && is_recent(sampling->past[slot], digest)))
                break;
        }
        if (slot < page_end)
            sampling->visit(sampling->context, slot++, weight);
    }
    return true;
}

static bool visit_runs(const struct sampling *sampling, size_t quota)
{
    const struct task_table *table = sampling->table;
    size_t length = MAX(table->slot_count, 1);
    if (table->entry_count > quota)
        length = MAX(table->slot_count * ENTRIES_IN_A_RUN / table->entry_count, 1);
    struct task_picks picks = task_picks_of((table->slot_count + length - 1) / length, quota / ENTRIES_IN_A_RUN);
    for (size_t i = 0; i < picks.count; i++) {
        size_t start = task_picks_draw(sampling->reading, picks, i) * length;
        if (!visit_run(sampling, start, MIN(start + length, table->slot_count), picks.weight))
            return false;
    }
    return true;
}

/* Without a past it only notes what the slots hold. */
static bool visit_recent(const struct sampling *sampling, struct task_table_history *history, size_t quota)
{
    const struct task_table *table = sampling->table;
    size_t found = 0, step = PASS_BYTES / table->slot_bytes;
    double until_next = task_reading_random(sampling->reading);
    for (size_t first = 0; first < table->slot_count; first += step) {
        uint8_t bytes[PASS_BYTES];
        size_t count = MIN(step, table->slot_count - first);
        if (task_reading_is_overdue(sampling->reading) ||
            !process_access_read(sampling->pages->access, table->address + first * table->slot_bytes, bytes,
                                 count * table->slot_bytes))
            return false;
        for (size_t i = 0; i < count; i++) {
            struct slot_history *past = &history->slots[first + i];
            uint8_t digest = digest_of(bytes + i * table->slot_bytes, table->slot_bytes);
            if (!is_recent(*past, digest))
                continue;
            *past = (struct slot_history){digest, !sampling->past          ? 0
                                                  : past->digest != digest ? RECENT_READINGS
                                                                           : past->recent_for - 1};
            if (!digest || !sampling->past)
                continue;
            /* Ever more thinly if there turn out to be more than the last time. */
            double chance = fmin((double)quota / (double)MAX(history->recent_count, found + 1), 1);
            found++;
            if ((until_next -= chance) < 0) {
                until_next += 1;
                memory_cache_expire(sampling->pages);
                sampling->visit(sampling->context, first + i, 1 / chance);
            }
        }
    }
    history->recent_count = found;
    return true;
}

void task_table_history_clear(struct task_table_history *history)
{
    free(history->slots);
    *history = (struct task_table_history){0};
}

bool task_table_sample(struct task_reading *reading, struct memory_cache *pages, const struct task_table *table,
                       size_t quota, task_slot_visitor *visit, void *context)
{
    if (table->slot_count > MAX_SLOTS || table->address % MIN(table->slot_bytes, sizeof(uint64_t)))
        return false;
    struct sampling sampling = {reading, pages, table, NULL, visit, context};
    struct task_table_history *history = table->history;
    bool has_history = table->entry_count >= FEWEST_ENTRIES_WITH_HISTORY && table->slot_count &&
                       table->slot_count <= MAX_SLOTS_WITH_HISTORY;
    if (history && (!has_history || history->slot_count != table->slot_count))
        task_table_history_clear(history);
    if (!history || !has_history)
        return visit_runs(&sampling, quota);
    sampling.past = history->slots;
    if (!history->slots && (history->slots = calloc(table->slot_count, sizeof(*history->slots))))
        history->slot_count = table->slot_count;
    size_t recent_quota = quota / 2 + quota / 2 * MIN(history->recent_count, table->entry_count) / table->entry_count;
    size_t other_quota = MAX(quota - MIN(history->recent_count, recent_quota), quota / 2);
    return visit_runs(&sampling, other_quota) && (!history->slots || visit_recent(&sampling, history, recent_quota));
}
