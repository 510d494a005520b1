#include "deliver/upload_plan.h"

#include <endian.h>
#include <string.h>
#include <xxhash.h>

#include "base/hash_table.h"
#include "deliver/batch_manifest.h"
#include "deliver/batch_upgrade.h"
#include "deliver/label_placement.h"
#include "deliver/stored_profile.h"
#include "pprof/copy.h"
#include "pprof/encode.h"

/* Samples that differ only in dropped labels become one item. */
struct item {
    struct item_key {
        struct placed_labels labels;
        uint64_t view;
        XXH128_hash_t stack;
    } key;
    size_t section; /* its place in its series: the view, as a rule */
    size_t sample_index;
    int64_t values[PROFILE_MAX_VALUES];
};

struct upload_plan {
    struct request_plan base;
    const struct batch *batch;
    struct batch *upgraded; /* what `batch` then points to, or NULL */
    const struct series_rules *rules;
    bool had_faults_as_allocations;
    struct pprof *profiles[PROFILE_COUNT];
    struct label_placement labels;
    struct hash_table items;
    uint32_t *order; /* indexes into items: by series, then by view, then as they came */
};

static bool add_item(struct upload_plan *plan, size_t view_index, size_t sample_index, struct placed_labels labels)
{
    const struct view *view = &plan->rules->views[view_index];
    struct pprof_sample sample = pprof_sample_at(plan->profiles[view->kind], sample_index);
    if (view->first_value >= pprof_get_header(plan->profiles[view->kind])->sample_type_count)
        return true;
    const int64_t *values = sample.values + view->first_value;
    bool empty = true;
    for (unsigned i = 0; i < view->value_count; i++)
        empty &= values[i] == 0;
    if (empty)
        return true;
    struct item_key key = {labels, view_index,
                           XXH3_128bits(sample.location_ids, sample.depth * sizeof(*sample.location_ids))};
    struct item *item = hash_table_insert(&plan->items, &key, NULL);
    if (!item)
        return false;
    /* A journal may count the page faults of a stored batch where they were: among the allocations. */
    bool has_moved = plan->had_faults_as_allocations && view->kind == PROFILE_ALLOC &&
                     view->first_value == ALLOC_VALUE_TOUCHED_PAGES;
    item->section = view_index - has_moved;
    item->sample_index = sample_index;
    for (unsigned i = 0; i < view->value_count; i++)
        item->values[i] = (int64_t)((uint64_t)item->values[i] + (uint64_t)values[i]);
    return true;
}

static bool add_samples(struct upload_plan *plan, enum profile_kind kind)
{
    struct pprof *profile = plan->profiles[kind];
    struct {
        bool known;
        struct placed_labels labels;
    } *sets = calloc(pprof_label_set_count(profile) + 1, sizeof(*sets));
    bool fits = sets != NULL;
    for (size_t i = 0; fits && i < pprof_sample_count(profile); i++) {
        uint32_t set = pprof_sample_label_set(profile, i);
        if (!sets[set].known)
            fits = sets[set].known = label_placement_sort(&plan->labels, profile, i, &sets[set].labels);
        for (size_t view = 0; fits && view < plan->rules->view_count; view++)
            fits = plan->rules->views[view].kind != kind || add_item(plan, view, i, sets[set].labels);
    }
    free(sets);
    return fits;
}

static int add_profile(struct upload_plan *plan, enum profile_kind kind, struct error *error)
{
    plan->profiles[kind] = stored_profile_decode(plan->batch, kind, &plan->had_faults_as_allocations, error);
    if (!plan->profiles[kind])
        return -1;
    return add_samples(plan, kind) ? 0 : error_no_memory(error);
}

static int compare_items(const void *left, const void *right, void *items)
{
    uint32_t left_index = *(const uint32_t *)left;
    uint32_t right_index = *(const uint32_t *)right;
    const struct item *a = hash_table_at(items, left_index);
    const struct item *b = hash_table_at(items, right_index);
    if (a->key.labels.series != b->key.labels.series)
        return a->key.labels.series < b->key.labels.series ? -1 : 1;
    if (a->section != b->section)
        return a->section < b->section ? -1 : 1;
    return (left_index > right_index) - (left_index < right_index);
}

static int list_items(struct upload_plan *plan, struct error *error)
{
    batch_manifest_hostname(plan->batch, plan->labels.hostname, sizeof(plan->labels.hostname));
    if (!batch_manifest_program_labels(plan->batch, &plan->labels.program_labels))
        return error_no_memory(error);
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        if (plan->batch->profiles[kind].size && add_profile(plan, kind, error) < 0)
            return error_prefix(error, "%s", profile_formats[kind].file_name);
    }
    plan->order = malloc((plan->items.count + 1) * sizeof(*plan->order));
    if (!plan->order)
        return error_no_memory(error);
    for (uint32_t i = 0; i < plan->items.count; i++)
        plan->order[i] = i;
    qsort_r(plan->order, plan->items.count, sizeof(*plan->order), compare_items, &plan->items);
    return 0;
}

static void free_plan(struct request_plan *base)
{
    struct upload_plan *plan = CONTAINER_OF(base, struct upload_plan, base);
    for (int kind = 0; kind < PROFILE_COUNT; kind++)
        pprof_free(plan->profiles[kind]);
    label_placement_clear(&plan->labels);
    hash_table_clear(&plan->items);
    free(plan->order);
    batch_release(plan->upgraded);
    free(plan);
}

static const struct item *item_at(const struct upload_plan *plan, uint32_t position)
{
    return hash_table_at(&plan->items, plan->order[position]);
}

static uint32_t next_series(const struct request_plan *base, uint32_t item)
{
    const struct upload_plan *plan = CONTAINER_OF(base, struct upload_plan, base);
    uint32_t next = item + 1;
    while (next < plan->items.count && item_at(plan, next)->key.labels.series == item_at(plan, item)->key.labels.series)
        next++;
    return next;
}

static bool belongs(const struct upload_plan *plan, uint32_t position, uint32_t series, size_t view)
{
    return item_at(plan, position)->key.labels.series == series && item_at(plan, position)->key.view == view;
}

static bool share_section(const struct upload_plan *plan, uint32_t position, uint32_t other)
{
    return item_at(plan, position)->key.labels.series == item_at(plan, other)->key.labels.series &&
           item_at(plan, position)->section == item_at(plan, other)->section;
}

static struct pprof *start_profile(const struct upload_plan *plan, const struct view *view, uint64_t time_offset_ns)
{
    struct pprof_header header = *pprof_get_header(plan->profiles[view->kind]);
    header.sample_types = view->types[0].type ? view->types : header.sample_types + view->first_value;
    header.sample_type_count = view->value_count;
    header.default_sample_type = MIN(profile_formats[view->kind].default_value, view->value_count - 1);
    if (view->period_type.type)
        header.period_type = view->period_type;
    header.time_ns = (int64_t)(plan->batch->start_ns + time_offset_ns);
    header.duration_ns = view->is_state ? 0 : (int64_t)(plan->batch->end_ns - plan->batch->start_ns);
    return pprof_new(&header);
}

static int encode_piece(const struct upload_plan *plan, struct item_range range, uint64_t time_offset_ns,
                        struct piece *piece, struct error *error)
{
    const struct pprof *source = plan->profiles[piece->view->kind];
    struct pprof *profile = start_profile(plan, piece->view, time_offset_ns);
    struct pprof_copier *copier = profile ? pprof_copier_new(profile, source) : NULL;
    for (uint32_t position = range.first; copier && position < range.end; position++) {
        const struct item *item = item_at(plan, position);
        struct pprof_sample sample = pprof_sample_at(source, item->sample_index);
        sample.values = item->values;
        sample.labels = intern_table_at(&plan->labels.sample_labels, item->key.labels.sample_labels);
        sample.label_count =
            intern_table_size(&plan->labels.sample_labels, item->key.labels.sample_labels) / sizeof(*sample.labels);
        pprof_copy_sample(copier, &sample);
    }
    int result = copier ? pprof_encode(profile, &piece->profile, error) : error_no_memory(error);
    pprof_copier_free(copier);
    pprof_free(profile);
    return result;
}

/* A gzip stream ends with the size of what it holds. */
static size_t plain_size(const struct blob *gzipped)
{
    uint32_t size;
    memcpy(&size, gzipped->bytes + gzipped->size - sizeof(size), sizeof(size));
    return le32toh(size);
}

/* The pieces of one profile spread over the window as they do over its items, a whole number of milliseconds apart.
 * That depends only on where a piece starts, so it also holds for pieces that an earlier run sent. */
static uint64_t time_offset_of(const struct upload_plan *plan, uint32_t position)
{
    struct item_range all = {position, position};
    while (all.first > 0 && share_section(plan, all.first - 1, position))
        all.first--;
    if (all.first == position)
        return 0;
    while (all.end < plan->items.count && share_section(plan, all.end, position))
        all.end++;
    uint64_t window_ms = MAX(plan->batch->end_ns - plan->batch->start_ns, NS_PER_S) / NS_PER_MS;
    uint64_t earlier = position - all.first;
    return (1 + earlier * (window_ms - 2) / (all.end - all.first)) * NS_PER_MS + earlier % NS_PER_MS;
}

static int add_piece(const struct upload_plan *plan, uint32_t series, size_t view, struct item_range range,
                     struct payload *payload, struct error *error)
{
    uint64_t offset_ns = plan->rules->needs_distinct_times ? time_offset_of(plan, range.first) : 0;
    struct piece piece = {&plan->rules->views[view], intern_table_at(&plan->labels.series, series), {0}};
    if (!array_reserve(&payload->pieces, payload->pieces.count + 1))
        return error_no_memory(error);
    if (encode_piece(plan, range, offset_ns, &piece, error) < 0)
        return -1;
    payload->pieces.items[payload->pieces.count++] = piece;
    payload->plain_bytes += plain_size(&piece.profile) + intern_table_size(&plan->labels.series, series);
    return 0;
}

/* Fills the payload from its range, and shortens the range to what the packing allows. */
static int fill(const struct upload_plan *plan, size_t max_plain_bytes, struct payload *payload, struct error *error)
{
    enum packing packing = plan->rules->packing;
    uint32_t position = payload->range.first;
    do {
        uint32_t series = item_at(plan, position)->key.labels.series;
        for (size_t view = 0; view < plan->rules->view_count; view++) {
            struct item_range run = {position, position};
            while (run.end < payload->range.end && belongs(plan, run.end, series, view))
                run.end++;
            bool wanted =
                run.end > run.first || (packing == PACKING_ONE_SERIES && !plan->rules->views[view].is_optional &&
                                        plan->profiles[plan->rules->views[view].kind]);
            if (wanted && add_piece(plan, series, view, run, payload, error) < 0)
                return -1;
            position = run.end;
            if (wanted && packing == PACKING_ONE_PROFILE)
                break;
        }
    } while (packing == PACKING_MANY_SERIES && position < payload->range.end &&
             payload->plain_bytes <= max_plain_bytes);
    payload->range.end = position;
    return 0;
}

static int pack(struct request_plan *base, struct item_range range, size_t max_plain_bytes, struct payload *payload,
                struct error *error)
{
    struct upload_plan *plan = CONTAINER_OF(base, struct upload_plan, base);
    *payload = (struct payload){.batch = plan->batch, .range = range};
    if (!plan->rules)
        return 0;
    uint64_t count = MIN(range.end - range.first, plan->rules->max_request_samples);
    for (;;) {
        payload->range.end = range.first + (uint32_t)count;
        int result = fill(plan, max_plain_bytes, payload, error);
        count = payload->range.end - range.first;
        if (result == 0 && (payload->plain_bytes <= max_plain_bytes || count == 1))
            return 0;
        /* Aims low, since fewer samples share fewer of their names. */
        count = result == 0 ? MAX(count * max_plain_bytes / payload->plain_bytes * 3 / 4, 1) : 0;
        payload_clear(payload);
        if (result < 0)
            return -1;
    }
}

struct request_plan *upload_plan_new(const struct batch *batch, const struct series_rules *rules, struct error *error)
{
    struct upload_plan *plan = malloc(sizeof(*plan));
    if (!plan) {
        error_no_memory(error);
        return NULL;
    }
    *plan = (struct upload_plan){.base = {.next_series = next_series, .pack = pack, .free = free_plan},
                                 .batch = batch,
                                 .rules = rules,
                                 .labels.rules = rules,
                                 .items = HASH_TABLE_OF(struct item, key)};
    if (rules ? list_items(plan, error) < 0 : !(plan->batch = plan->upgraded = batch_upgrade(batch, error))) {
        free_plan(&plan->base);
        return NULL;
    }
    plan->base.item_count = rules ? (uint32_t)plan->items.count : 1;
    return &plan->base;
}
