#include "report/recording/recording.h"

#include <math.h>

/* These keep a page small enough for a browser. */
#define MAX_COLUMNS 360
#define CELLS_AT_START 300000
#define CELLS_OVER_TIME 400000

void recording_init(struct recording *recording, struct catalog *catalog)
{
    *recording = (struct recording){
        .catalog = catalog,
        .default_type = NO_TYPE,
        .series = HASH_TABLE_OF(struct series, key),
        .sites = HASH_TABLE_OF(struct site, key),
        .folded_calls.functions = HASH_TABLE_OF(struct folded_calls, key),
        .memory = HASH_TABLE_OF(struct memory_history, process),
        .quotas = HASH_TABLE_OF(struct recorded_quota, key),
    };
    trends_init(&recording->task_trends, 0);
    trends_init(&recording->heap_trends, ALLOCATION_SAMPLE_BYTES);
    gaps_init(&recording->gaps, catalog);
    for (size_t type = 0; type < CATALOG_MAX_TYPES; type++)
        recording->types[type].last_filled_window = NO_WINDOW;
}

void recording_clear(struct recording *recording)
{
    array_clear(&recording->windows);
    hash_table_clear(&recording->series);
    hash_table_clear(&recording->sites);
    hash_table_clear(&recording->folded_calls.functions);
    array_clear(&recording->window_sites);
    array_clear(&recording->columns);
    array_clear(&recording->column_types);
    array_clear(&recording->cells);
    array_clear(&recording->column_series);
    array_clear(&recording->slices.all);
    array_clear(&recording->faulting_processes);
    trends_clear(&recording->task_trends);
    trends_clear(&recording->heap_trends);
    gaps_clear(&recording->gaps);
    array_clear(&recording->longest_waits);
    array_clear(&recording->longest_runs);
    hash_table_clear(&recording->quotas);
    memory_histories_clear(&recording->memory);
    for (size_t i = 0; i < recording->deadlocks.count; i++)
        array_clear(&recording->deadlocks.items[i].threads);
    array_clear(&recording->deadlocks);
}

bool recording_open_window(struct recording *recording, struct window_span span)
{
    recording->catalog->failed |= !array_push(&recording->windows, span);
    detail_open_window(&recording->detail, recording->catalog, recording->windows.count, recording->expected_windows,
                       recording->series.count);
    return !recording->catalog->failed;
}

void recording_note_type(struct recording *recording, uint32_t type_number)
{
    struct recorded_type *type = &recording->types[type_number];
    uint32_t window = recording_window(recording);
    if (type->window_count && type->last_window == window)
        return;
    if (!type->window_count++)
        type->first_window = window;
    type->last_window = window;
    const struct window_span *span = &recording->windows.items[window];
    if (__builtin_add_overflow(type->duration_ns, span->end_ns - span->start_ns, &type->duration_ns))
        type->duration_ns = INT64_MAX;
}

static struct series *find_series(struct recording *recording, const struct series_key *key)
{
    struct series *series = hash_table_find(&recording->series, key);
    if (series)
        return series;
    const struct catalog *catalog = recording->catalog;
    struct site_key site_key = {key->type, catalog_stack_owner(catalog, key->stack)->key.name};
    bool created;
    struct site *site = hash_table_insert(&recording->sites, &site_key, &created);
    if (site && created)
        site->window = NO_WINDOW;
    if (site && (series = hash_table_insert(&recording->series, key, NULL)))
        series->site = hash_table_index(&recording->sites, site);
    return series;
}

static bool add_to_site(struct recording *recording, uint32_t number, int64_t value)
{
    struct site *site = hash_table_at(&recording->sites, number);
    uint32_t window = recording_window(recording);
    if (site->window == window) {
        site->value += value;
        return true;
    }
    site->value_before = site->value;
    site->value = value;
    site->window = window;
    return array_push(&recording->window_sites, number);
}

static void add_to_trends(struct recording *recording, const struct series_key *key, int64_t value)
{
    struct catalog *catalog = recording->catalog;
    const struct report_type *type = &catalog->types[key->type];
    uint32_t process = catalog_thread(catalog, catalog_context(catalog, key->context)->thread)->key.process;
    /* Tasks that go to swap are no leak, and neither are more and more small processes. */
    if (catalog->stacks.items[key->stack].is_swapped || catalog_process(catalog, process)->key.pid == FOLDED_ID)
        return;
    if (type->is_task_wait)
        catalog->failed |= !trends_add(&recording->task_trends, process, key->stack, key->stack, value);
    if (type->is_live_heap)
        catalog->failed |= !trends_add(&recording->heap_trends, process,
                                       catalog_stack_owner(catalog, key->stack)->key.name, key->stack, value);
}

void recording_add(struct recording *recording, const struct series_key *key, int64_t value, int64_t events)
{
    struct catalog *catalog = recording->catalog;
    struct series *series = find_series(recording, key);
    if (!series || !add_to_site(recording, series->site, value)) {
        catalog->failed = true;
        return;
    }
    add_to_trends(recording, key, value);
    struct recorded_type *type = &recording->types[key->type];
    struct site *site = hash_table_at(&recording->sites, series->site);
    site->events += (double)events;
    site->steps = type->window_count - 1;
    site->process = catalog_thread(catalog, catalog_context(catalog, key->context)->thread)->key.process;
    if (catalog->types[key->type].is_live_heap && !recording->is_base)
        catalog_process(catalog, site->process)->last_heap_window = recording_window(recording);
    type->events += (double)events;
    type->last_filled_window = recording_window(recording);
    if (catalog->types[key->type].is_gauge && series->window != recording_window(recording))
        series->value = series->column_value = 0;
    series->window = recording_window(recording);
    series->value += value;
    series->column_value += value;
    if (recording->keeps_columns && !series->is_in_column) {
        series->is_in_column = true;
        catalog->failed |= !array_push(&recording->column_series, hash_table_index(&recording->series, series));
    }
}

static bool is_outdated(const struct recording *recording, const struct series *series)
{
    return recording->catalog->types[series->key.type].is_gauge &&
           series->window != recording->types[series->key.type].last_window;
}

static uint32_t open_column_start(const struct recording *recording)
{
    if (!recording->columns.count)
        return 0;
    const struct column *last = &recording->columns.items[recording->columns.count - 1];
    return last->first_window + last->window_count;
}

static void close_column(struct recording *recording)
{
    bool ok = true;
    for (size_t i = 0; i < recording->column_series.count; i++) {
        uint32_t number = recording->column_series.items[i];
        struct series *series = hash_table_at(&recording->series, number);
        if (!is_outdated(recording, series))
            ok &= array_push(&recording->cells, (struct cell){number, series->column_value});
        series->column_value = 0;
        series->is_in_column = false;
    }
    recording->column_series.count = 0;
    uint32_t first = open_column_start(recording);
    for (uint32_t number = 0; number < recording->catalog->type_count; number++) {
        struct recorded_type *type = &recording->types[number];
        struct column_type recorded = {(uint32_t)recording->columns.count, number,
                                       type->duration_ns - type->in_columns_ns};
        if (type->window_count && type->last_window >= first)
            ok &= array_push(&recording->column_types, recorded);
        type->in_columns_ns = type->duration_ns;
    }
    ok &= array_push(&recording->columns,
                     (struct column){first, (uint32_t)recording->windows.count - first, recording->cells.count});
    recording->catalog->failed |= !ok;
}

static bool column_is_due(const struct recording *recording)
{
    size_t done = recording->windows.count, expected = MAX(recording->expected_windows, done);
    size_t allowed_cells = CELLS_AT_START + CELLS_OVER_TIME * done / expected;
    return (done - open_column_start(recording)) * MAX_COLUMNS >= expected &&
           recording->cells.count + recording->column_series.count <= allowed_cells;
}

void recording_close_window(struct recording *recording)
{
    uint32_t window = recording_window(recording);
    for (size_t i = 0; i < recording->window_sites.count; i++) {
        struct site *site = hash_table_at(&recording->sites, recording->window_sites.items[i]);
        if (window == recording->types[site->key.type].first_window)
            site->first_value = site->value;
        else
            site->rises += site->value > site->value_before;
        if (site->value > site->peak) {
            site->peak = site->value;
            site->peak_window = window;
        }
    }
    recording->window_sites.count = 0;
    const struct window_span *span = &recording->windows.items[window];
    int64_t duration_ns = span->end_ns - span->start_ns;
    trends_close_window(&recording->task_trends, duration_ns);
    trends_close_window(&recording->heap_trends, span->cut_before_ns + duration_ns + span->cut_after_ns);
    if (recording->keeps_columns && column_is_due(recording))
        close_column(recording);
}

/* A batch cannot know that a thread is idle in all the other windows too. */
static void drop_idle_stalls(const struct catalog *catalog, stall_list *waits)
{
    size_t kept = 0;
    for (size_t i = 0; i < waits->count; i++) {
        const struct stall *stall = &waits->items[i];
        struct report_context context = {.thread = stall->thread,
                                         .wait = catalog_wait_kind(catalog_text(catalog, stall->wait)),
                                         .is_judged = stall->is_judged,
                                         .attributes[ATTRIBUTE_CAUSE] = stall->cause,
                                         .attributes[ATTRIBUTE_PEER] = stall->peer};
        if (idleness_classify(catalog, &context, stall->stack) == CLASS_PLAIN)
            waits->items[kept++] = *stall;
    }
    waits->count = kept;
}

void recording_finish(struct recording *recording)
{
    if (recording->keeps_columns && open_column_start(recording) < recording->windows.count)
        close_column(recording);
    for (uint32_t thread = 0; thread < recording->catalog->threads.count; thread++)
        if (catalog_thread(recording->catalog, thread)->key.tid >= 0)
            idleness_judge_thread(catalog_thread(recording->catalog, thread));
    gaps_finish(&recording->gaps);
    if (!recording->keeps_idle_stalls)
        drop_idle_stalls(recording->catalog, &recording->longest_waits);
}

int64_t recording_value(const struct recording *recording, const struct series *series)
{
    return is_outdated(recording, series) ? 0 : series->value;
}

enum sample_class recording_class(const struct recording *recording, const struct series *series)
{
    if (recording->catalog->types[series->key.type].is_task_wait)
        return catalog_context(recording->catalog, series->key.context)->attributes[ATTRIBUTE_IDLE] ? CLASS_IDLE
                                                                                                    : CLASS_PLAIN;
    return idleness_classify(recording->catalog, catalog_context(recording->catalog, series->key.context),
                             series->key.stack);
}

int64_t recording_duration_ns(const struct recording *recording)
{
    int64_t duration_ns = 0, covered_until_ns = 0;
    for (size_t i = 0; i < recording->windows.count; i++) {
        const struct window_span *span = &recording->windows.items[i];
        duration_ns += MAX(span->end_ns - MAX(span->start_ns, covered_until_ns), 0);
        covered_until_ns = MAX(covered_until_ns, span->end_ns);
    }
    return duration_ns;
}

double recording_uncut_ns(const struct recording *recording)
{
    double uncut_ns = (double)recording_duration_ns(recording);
    for (size_t i = 0; i < recording->windows.count; i++)
        uncut_ns += (double)(recording->windows.items[i].cut_before_ns + recording->windows.items[i].cut_after_ns);
    return uncut_ns;
}

bool recording_is_cut(const struct recording *recording)
{
    return recording_uncut_ns(recording) > (double)recording_duration_ns(recording);
}

double recording_base_scale(const struct recording *recording, const struct recording *base, uint32_t type)
{
    int64_t duration_ns = recording->types[type].duration_ns, base_ns = base->types[type].duration_ns;
    return recording->catalog->types[type].is_gauge || !duration_ns || !base_ns ? 1
                                                                                : (double)duration_ns / (double)base_ns;
}

int64_t recording_scale_value(int64_t value, double scale)
{
    const double limit = (double)(INT64_MAX / 2);
    return scale == 1 ? value : llround(fmax(fmin((double)value * scale, limit), -limit));
}
