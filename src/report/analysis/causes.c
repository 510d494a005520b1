#include "report/analysis/causes.h"

/* Its cause and its process, or 0 if it has no cause. */
static uint64_t key_of(const struct catalog *catalog, uint32_t off_cpu, const struct series *series)
{
    const struct report_context *context = catalog_context(catalog, series->key.context);
    uint32_t cause = series->key.type == off_cpu ? context->attributes[ATTRIBUTE_CAUSE] : 0;
    return cause ? TALLY_KEY(cause, catalog_thread(catalog, context->thread)->key.process) : 0;
}

static struct held_process describe(const struct recording *recording, uint32_t off_cpu, const struct tally_row *sum)
{
    struct catalog *catalog = recording->catalog;
    struct held_process held = {(uint32_t)(sum->key >> 32), (uint32_t)sum->key, sum->value,
                                .functions = TALLY(&catalog->failed)};
    struct tally threads = TALLY(&catalog->failed);
    for (size_t i = 0; i < recording->series.count; i++) {
        const struct series *series = recording_series(recording, i);
        if (key_of(catalog, off_cpu, series) != sum->key)
            continue;
        tally_add(&threads, catalog_context(catalog, series->key.context)->thread, series->value);
        tally_add(&held.functions, catalog_stack_owner(catalog, series->key.stack)->key.name, series->value);
    }
    tally_sort(&threads);
    tally_sort(&held.functions);
    held.thread_count = threads.rows.count;
    held.worst_thread_ns = held.thread_count ? tally_at(&threads, 0)->value : 0;
    tally_clear(&threads);
    return held;
}

held_list causes_make(const struct recording *recording, size_t max_count)
{
    struct catalog *catalog = recording->catalog;
    uint32_t off_cpu = catalog_find_type(catalog, "off_cpu");
    struct tally sums = TALLY(&catalog->failed);
    for (size_t i = 0; i < recording->series.count; i++) {
        uint64_t key = key_of(catalog, off_cpu, recording_series(recording, i));
        if (key)
            tally_add(&sums, key, recording_series(recording, i)->value);
    }
    tally_sort(&sums);
    held_list list = {0};
    catalog->failed |= !array_reserve(&list, MIN(sums.rows.count, max_count));
    for (; !catalog->failed && list.count < MIN(sums.rows.count, max_count); list.count++)
        list.items[list.count] = describe(recording, off_cpu, tally_at(&sums, list.count));
    tally_clear(&sums);
    return list;
}

void causes_clear(held_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        tally_clear(&list->items[i].functions);
    array_clear(list);
}
