#include "deliver/otlp/observations.h"

#include "deliver/batch_manifest.h"
#include "deliver/otlp/dictionary.h"
#include "deliver/stored_profile.h"

/* Viewers open a request's first profile, so CPU time leads. */
const struct otlp_sample_type otlp_sample_types[] = {
    {PROFILE_CPU, 1, .period_type = {"cpu", "nanoseconds"}},
    {PROFILE_CPU, 0, .period_type = {"cpu", "nanoseconds"}},
    {PROFILE_ALLOC, ALLOC_VALUE_BYTES, .period_type = {"memory", "bytes"}},
    {PROFILE_ALLOC, ALLOC_VALUE_OBJECTS, .period_type = {"memory", "bytes"}},
    {PROFILE_ALLOC, ALLOC_VALUE_LIVE_BYTES, {"memory", "bytes"}, .is_state = true},
    {PROFILE_ALLOC, ALLOC_VALUE_LIVE_OBJECTS, {"memory", "bytes"}, .is_state = true},
    {PROFILE_ALLOC, ALLOC_VALUE_TOUCHED_BYTES, .period_type = {"memory", "bytes"}},
    {PROFILE_ALLOC, ALLOC_VALUE_TOUCHED_PAGES, .period_type = {"memory", "bytes"}},
    {PROFILE_LOCK, 1, .period_type = {"mutex", "count"}},
    {PROFILE_LOCK, 0, {"mutex", "count"}, .counts_waits = true},
    {PROFILE_OFFCPU, 1, .period_type = {"off_cpu", "nanoseconds"}},
    {PROFILE_OFFCPU, 0, {"off_cpu", "nanoseconds"}, .counts_waits = true},
    {PROFILE_OFFCPU, OFFCPU_VALUE_TASK_WAIT, .period_type = {"task_wait", "nanoseconds"}},
};

static int find_resource(struct otlp_observations *observations, enum profile_kind kind, uint32_t row,
                         uint32_t *resource, struct error *error)
{
    struct otlp_label labels[OTLP_MAX_LABELS];
    int count = otlp_labeller_sort(&observations->labellers[kind], row, labels, error);
    if (count < 0)
        return -1;
    byte_array packed = {0};
    bool fits = array_reserve(&packed, 1) && otlp_pack_resource(&packed, labels, (size_t)count);
    *resource = fits ? intern_table_add(&observations->resources, packed.items, packed.count) : INTERN_NONE;
    array_clear(&packed);
    return *resource == INTERN_NONE ? error_no_memory(error) : 0;
}

/* Leaves the parts of the run's value in `open_values`, and says whether the first has no time. */
static bool divide(struct otlp_observations *observations, const struct otlp_run *run, bool *begins_untimed)
{
    const struct otlp_sample_type *type = &otlp_sample_types[run->sample_type];
    const struct profile_times *times =
        type->is_state ? &(struct profile_times){0} : &observations->times.of[type->kind];
    int64_t value = pprof_sample_at(observations->profiles[type->kind], run->row).values[type->value];
    timed_value_list *values = &observations->open_values;
    if (!times_divide(times, run->row, value, type->counts_waits, values))
        return false;
    const struct event_list *events = times_of_sample(times, run->row);
    *begins_untimed = values->count && !values->items[0].time_ns && (!events || events->untimed_weight > 0);
    return true;
}

static bool add_row(struct otlp_observations *observations, enum profile_kind kind, uint32_t row, uint32_t resource)
{
    size_t value_count = pprof_get_header(observations->profiles[kind])->sample_type_count;
    for (size_t i = 0; i < ARRAY_LENGTH(otlp_sample_types); i++) {
        if (otlp_sample_types[i].kind != kind || otlp_sample_types[i].value >= value_count)
            continue;
        struct otlp_run run = {.resource = resource, .row = row, .count = 1, .sample_type = (uint8_t)i};
        bool begins_untimed;
        if (!divide(observations, &run, &begins_untimed) || (begins_untimed && !array_push(&observations->runs, run)))
            return false;
        run.is_timed = true;
        run.count = (uint32_t)observations->open_values.count - begins_untimed;
        if (run.count && !array_push(&observations->runs, run))
            return false;
    }
    return true;
}

static int add_rows(struct otlp_observations *observations, enum profile_kind kind, struct error *error)
{
    const struct pprof *profile = observations->profiles[kind];
    struct {
        bool is_known;
        uint32_t resource;
    } *sets = calloc(pprof_label_set_count(profile) + 1, sizeof(*sets));
    if (!sets)
        return error_no_memory(error);
    int result = 0;
    for (uint32_t row = 0; result == 0 && row < pprof_sample_count(profile); row++) {
        uint32_t set = pprof_sample_label_set(profile, row);
        if (!sets[set].is_known)
            result = find_resource(observations, kind, row, &sets[set].resource, error);
        sets[set].is_known = true;
        if (result == 0 && !add_row(observations, kind, row, sets[set].resource))
            result = error_no_memory(error);
    }
    free(sets);
    return result;
}

static int add_profile(struct otlp_observations *observations, enum profile_kind kind, struct error *error)
{
    observations->profiles[kind] = stored_profile_decode(observations->batch, kind, NULL, error);
    if (!observations->profiles[kind])
        return -1;
    otlp_labeller_init(&observations->labellers[kind], observations->profiles[kind], observations->hostname,
                       &observations->program_keys);
    return add_rows(observations, kind, error);
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_profiles(const struct otlp_run *a, const struct otlp_run *b)
{
    int by_resource = COMPARE(a->resource, b->resource);
    int by_type = COMPARE(a->sample_type, b->sample_type);
    return by_resource ?: by_type ?: COMPARE(b->is_timed, a->is_timed);
}

static int compare_runs(const void *left, const void *right)
{
    const struct otlp_run *a = left;
    const struct otlp_run *b = right;
    return compare_profiles(a, b) ?: COMPARE(a->row, b->row);
}

static int number_items(struct otlp_observations *observations, struct error *error)
{
    if (observations->runs.count)
        qsort(observations->runs.items, observations->runs.count, sizeof(struct otlp_run), compare_runs);
    for (size_t i = 0; i < observations->runs.count; i++) {
        struct otlp_run *run = &observations->runs.items[i];
        run->first_item = observations->count;
        if (__builtin_add_overflow(run->first_item, run->count, &observations->count))
            return error_set(error, "it has more than %u samples with times", UINT32_MAX);
    }
    return 0;
}

int otlp_observations_read(struct otlp_observations *observations, const struct batch *batch, struct error *error)
{
    *observations = (struct otlp_observations){.batch = batch};
    batch_manifest_hostname(batch, observations->hostname, sizeof(observations->hostname));
    if (!batch_manifest_program_labels(batch, &observations->program_keys))
        return error_no_memory(error);
    if (times_decode(&batch->times, batch->end_ns - batch->start_ns, &observations->times, error) < 0)
        return error_prefix(error, BATCH_TIMES_NAME);
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        if (batch->profiles[kind].size && add_profile(observations, kind, error) < 0)
            return error_prefix(error, "%s", profile_formats[kind].file_name);
    }
    return number_items(observations, error);
}

void otlp_observations_clear(struct otlp_observations *observations)
{
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        otlp_labeller_clear(&observations->labellers[kind]);
        pprof_free(observations->profiles[kind]);
    }
    intern_table_clear(&observations->program_keys);
    times_clear(&observations->times);
    intern_table_clear(&observations->resources);
    array_clear(&observations->runs);
    array_clear(&observations->open_values);
}

static int compare_item_with_run(const void *item, const void *member)
{
    const struct otlp_run *run = member;
    uint32_t number = *(const uint32_t *)item;
    return number < run->first_item ? -1 : number - run->first_item >= run->count;
}

static const struct otlp_run *find_run(const struct otlp_observations *observations, uint32_t item)
{
    return bsearch(&item, observations->runs.items, observations->runs.count, sizeof(struct otlp_run),
                   compare_item_with_run);
}

struct otlp_observation otlp_observations_at(struct otlp_observations *observations, uint32_t item)
{
    if (!observations->open_run || compare_item_with_run(&item, observations->open_run) != 0) {
        observations->open_run = find_run(observations, item);
        /* It cannot fail, since the list has held these values before. */
        divide(observations, observations->open_run, &(bool){false});
    }
    const struct otlp_run *run = observations->open_run;
    size_t first = run->is_timed ? observations->open_values.count - run->count : 0;
    struct timed_value part = observations->open_values.items[first + item - run->first_item];
    return (struct otlp_observation){run, observations->batch->start_ns + part.time_ns, part.value};
}

uint32_t otlp_observations_next_resource(const struct otlp_observations *observations, uint32_t item)
{
    const struct otlp_run *own = find_run(observations, item);
    for (const struct otlp_run *run = own; run < observations->runs.items + observations->runs.count; run++) {
        if (run->resource != own->resource)
            return run->first_item;
    }
    return observations->count;
}

bool otlp_runs_share_profile(const struct otlp_run *one, const struct otlp_run *other)
{
    return compare_profiles(one, other) == 0;
}
