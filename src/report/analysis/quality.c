#include "report/analysis/quality.h"

#include <math.h>

#include "base/text.h"
#include "report/analysis/tally.h"

static double share(double part, double whole)
{
    return whole > 0 ? fmin(part / whole, 1) : 0;
}

/* No symbol table or debug package has the names of generated code; the process's gap has the remedy for that. */
static bool is_generated(const char *module)
{
    static const char *const prefixes[] = {"[anon", "/memfd:", "/dev/zero", "/SYSV"};
    for (size_t i = 0; i < ARRAY_LENGTH(prefixes); i++)
        if (text_starts_with(module, prefixes[i]))
            return true;
    return false;
}

struct quality quality_of(const struct recording *recording, uint32_t type)
{
    struct catalog *catalog = recording->catalog;
    struct tally modules = TALLY(&catalog->failed);
    double total = 0, lost = 0, incomplete = 0, ranked = 0, unnamed = 0, without_symbols = 0;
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
        unnamed += owner->traits.unnamed ? (double)value : 0;
        if (owner->traits.unnamed && !is_generated(catalog_text(catalog, owner->key.module))) {
            without_symbols += (double)value;
            tally_add(&modules, owner->key.module, value);
        }
    }
    tally_sort(&modules);
    struct quality quality = {
        .lost = share(lost, total),
        .incomplete = share(incomplete, total),
        .unnamed = share(unnamed, ranked),
        .without_symbols = share(without_symbols, ranked),
        .unnamed_module = modules.rows.count ? (uint32_t)tally_at(&modules, 0)->key : 0,
    };
    tally_clear(&modules);
    return quality;
}
