#include "report/analysis/ranking.h"

static bool is_shown(const struct recording *recording, const struct series *series, uint32_t type, unsigned classes)
{
    return series->key.type == type && classes & CLASS_BIT(recording_class(recording, series)) &&
           (!recording->catalog->types[type].is_gauge || series->window == recording->types[type].last_filled_window);
}

static void add_series(struct ranking *ranking, const struct recording *recording, const struct series *series)
{
    struct catalog *catalog = recording->catalog;
    uint32_t stack = series->key.stack;
    struct ranked_function *function =
        hash_table_insert(&ranking->functions, &catalog_stack_owner(catalog, stack)->key.name, NULL);
    if (!function) {
        catalog->failed = true;
    } else if (recording->is_base) {
        function->base_value += series->value;
        ranking->base_total += series->value;
    } else {
        function->value += series->value;
        ranking->total += series->value;
        size_t caller = catalog_stack_caller(catalog, stack, catalog->stacks.items[stack].owner);
        if (caller)
            tally_add(&ranking->callers,
                      TALLY_KEY(function->name,
                                catalog_frame(catalog, catalog_stack_frames(catalog, stack)[caller])->key.name),
                      series->value);
        const struct report_context *context = catalog_context(catalog, series->key.context);
        *(!context->attributes[ATTRIBUTE_CAUSE] ? &function->by_wait[context->wait]
          : context->wait == WAIT_CPU           ? &function->throttled
                                                : &function->paused) += series->value;
        if (catalog_frame(catalog, catalog_stack_frames(catalog, stack)[0])->traits.origin == ORIGIN_KERNEL)
            function->in_kernel += series->value;
        else if (catalog->stacks.items[stack].owner)
            function->in_libraries += series->value;
    }
}

static int compare_functions(const void *first, const void *second)
{
    const struct ranked_function *a = first, *b = second;
    long long change_a = llabs(a->value - a->base_value), change_b = llabs(b->value - b->base_value);
    if (change_a != change_b)
        return change_a > change_b ? -1 : 1;
    return (a->name > b->name) - (a->name < b->name);
}

struct ranking ranking_make(const struct recording *recording, const struct recording *base, uint32_t type,
                            unsigned classes)
{
    struct ranking ranking = {.functions = HASH_TABLE_OF(struct ranked_function, name),
                              .callers = TALLY(&recording->catalog->failed)};
    const struct recording *sides[] = {recording, base};
    for (size_t side = 0; side < ARRAY_LENGTH(sides); side++)
        for (size_t i = 0; i < sides[side]->series.count; i++)
            if (is_shown(sides[side], recording_series(sides[side], i), type, classes))
                add_series(&ranking, sides[side], recording_series(sides[side], i));

    double scale = recording_base_scale(recording, base, type);
    ranking.base_total = recording_scale_value(ranking.base_total, scale);
    for (size_t i = 0; i < ranking.functions.count; i++) {
        struct ranked_function *function = hash_table_at(&ranking.functions, i);
        function->base_value = recording_scale_value(function->base_value, scale);
    }
    if (ranking.functions.count)
        qsort(ranking.functions.entries, ranking.functions.count, sizeof(struct ranked_function), compare_functions);
    tally_sort(&ranking.callers);
    return ranking;
}

void ranking_clear(struct ranking *ranking)
{
    hash_table_clear(&ranking->functions);
    tally_clear(&ranking->callers);
}

static int compare_growth(const void *first, const void *second)
{
    const struct growth *a = first, *b = second;
    return a->bytes != b->bytes ? (a->bytes > b->bytes ? -1 : 1) : (a->name > b->name) - (a->name < b->name);
}

growth_list ranking_heap_growth(const struct recording *recording)
{
    growth_list list = {0};
    uint32_t type = catalog_find_type(recording->catalog, "inuse_space");
    for (size_t i = 0; i < recording->sites.count; i++) {
        const struct site *site = hash_table_at(&recording->sites, i);
        if (site->key.type == type &&
            site->window == catalog_process(recording->catalog, site->process)->last_heap_window &&
            site->value > site->first_value)
            recording->catalog->failed |= !array_push(
                &list, (struct growth){site->key.name, site->value - site->first_value, site->rises, site->steps});
    }
    if (list.count)
        qsort(list.items, list.count, sizeof(*list.items), compare_growth);
    return list;
}
