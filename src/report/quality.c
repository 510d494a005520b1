#include "report/quality.h"

#include <math.h>
#include <string.h>

#include "report/tally.h"

static double share(double part, double whole)
{
    return whole > 0 ? fmin(part / whole, 1) : 0;
}

static struct collector_counters counters_of(const struct recording *recording, uint32_t type)
{
    const char *name = catalog_text(recording->catalog, recording->catalog->types[type].name);
    for (int kind = 0; kind < PROFILE_COUNT; kind++)
        for (unsigned i = 0; i < profile_formats[kind].value_count; i++)
            if (strcmp(profile_formats[kind].values[i].type, name) == 0)
                return recording->counters[kind];
    return (struct collector_counters){0};
}

struct quality quality_of(const struct recording *recording, uint32_t type)
{
    struct catalog *catalog = recording->catalog;
    struct tally modules = TALLY(&catalog->failed);
    double total = 0, lost = 0, incomplete = 0, ranked = 0, unnamed = 0;
    for (size_t i = 0; i < recording->series.count; i++) {
        const struct series *series = recording_series(recording, i);
        if (series->key.type != type)
            continue;
        int64_t value = llabs(recording_value(recording, series));
        total += (double)value;
        const struct report_stack *stack = &catalog->stacks.items[series->key.stack];
        lost += stack->is_lost ? (double)value : 0;
        incomplete += stack->lacks_root ? (double)value : 0;
        if (recording_class(recording, series) == CLASS_IDLE)
            continue;
        ranked += (double)value;
        const struct report_frame *owner = catalog_stack_owner(catalog, series->key.stack);
        if (owner->traits.unnamed) {
            unnamed += (double)value;
            tally_add(&modules, owner->key.module, value);
        }
    }
    tally_sort(&modules);
    /* Counters cover the samples that left no frame; frames cover files that come without counters. */
    struct collector_counters counters = counters_of(recording, type);
    double taken = (double)counters.samples + (double)counters.lost;
    struct quality quality = {
        .lost = fmax(share(lost, total), share((double)counters.lost + (double)counters.overflow, taken)),
        .incomplete = share(incomplete, total),
        .unnamed = share(unnamed, ranked),
        .unnamed_module = modules.rows.count ? (uint32_t)tally_at(&modules, 0)->key : 0,
    };
    tally_clear(&modules);
    return quality;
}
