#include "report/reading/timed_values.h"

#include <math.h>

struct part {
    const struct slice_run *run;
    double of_amount; /* what an amount of the run is multiplied by to be a share of the sample's */
    double of_count;
};

static const struct sample_runs *runs_of(const struct timed_sample *sample)
{
    return &sample->slices->samples[sample->kind][sample->index];
}

static struct part part_of(const struct timed_sample *sample, bool is_timed)
{
    const struct sample_runs *runs = runs_of(sample);
    const struct slice_run *run = &sample->slices->runs.items[is_timed ? runs->timed : runs->untimed];
    double share = is_timed ? runs->timed_share : 1 - runs->timed_share;
    return (struct part){run, run->amount > 0 ? share / run->amount : 0, run->count > 0 ? share / run->count : 0};
}

bool timed_values_cut(const struct timed_sample *sample, int64_t values[PROFILE_MAX_VALUES])
{
    struct part timed = part_of(sample, true), untimed = part_of(sample, false);
    double of_amount = timed.run->kept_amount * timed.of_amount + untimed.run->kept_amount * untimed.of_amount;
    double of_count = timed.run->kept_count * timed.of_count + untimed.run->kept_count * untimed.of_count;
    bool has_any = false;
    for (size_t i = 0; i < sample->header->sample_type_count; i++) {
        enum value_role role = value_role_of(&sample->header->sample_types[i]);
        double share = role == VALUE_GAUGE ? 1 : role == VALUE_COUNT ? of_count : of_amount;
        values[i] = recording_scale_value(sample->values[i], share);
        /* A part of a wait is still a wait. */
        if (role == VALUE_COUNT && PROFILE_BIT(sample->kind) & PROFILES_OF_WAITS && !values[i] && of_amount > 0)
            values[i] = sample->values[i] > 0;
        has_any |= values[i] != 0;
    }
    return has_any;
}

static uint32_t find_series(const struct recording *recording, struct series_key key, uint32_t type)
{
    key.type = type;
    const struct series *series = type == NO_TYPE ? NULL : hash_table_find(&recording->series, &key);
    return series ? hash_table_index(&recording->series, series) : NO_SERIES;
}

/* `like` has the series, the window's start, and the sample's values. */
static bool add_part(const struct timed_sample *sample, bool is_timed, struct slice like,
                     struct recorded_slices *recorded)
{
    struct part part = part_of(sample, is_timed);
    for (size_t i = 0; part.of_amount > 0 && i < part.run->length && recorded_slices_want(recorded, like.window); i++) {
        struct slice slice = sample->slices->slices.items[part.run->first + i];
        slice.start_ns += like.start_ns;
        slice.sample_ns += like.start_ns;
        slice.amount *= like.amount * part.of_amount;
        slice.count *= (float)(like.count * part.of_count);
        slice.timing = is_timed ? slice.timing : sample_slices_untimed_timing(sample->slices, runs_of(sample));
        slice.owner = like.owner;
        slice.count_series = like.count_series;
        slice.window = like.window;
        if (!recorded_slices_add(recorded, slice))
            return false;
    }
    return true;
}

int timed_values_record(const struct timed_sample *sample, struct recording *recording, struct series_key key,
                        const uint32_t *types, int64_t window_start_ns, struct error *error)
{
    const struct sample_slices *slices = sample->slices;
    const struct value_type *sample_types = sample->header->sample_types;
    bool has_unknown_part =
        sample_slices_are_cut(slices) && sample_slices_untimed_timing(slices, runs_of(sample)) == TIMING_UNKNOWN;
    struct part untimed = part_of(sample, false);
    for (size_t i = 0; i < sample->header->sample_type_count; i++) {
        enum value_role role = value_role_of(&sample_types[i]);
        if (types[i] == NO_TYPE || sample->values[i] <= 0 || role == VALUE_GAUGE)
            continue;
        if (has_unknown_part)
            recording->types[types[i]].untimed +=
                (double)sample->values[i] * untimed.run->kept_amount * untimed.of_amount;
        bool has_count = i && value_role_of(&sample_types[i - 1]) == VALUE_COUNT;
        struct slice like = {.start_ns = window_start_ns,
                             .amount = (double)sample->values[i],
                             .count = has_count ? (float)sample->values[i - 1] : 0,
                             .owner = find_series(recording, key, role == VALUE_AMOUNT ? types[i] : NO_TYPE),
                             .count_series = find_series(recording, key, has_count ? types[i - 1] : NO_TYPE),
                             .window = recording_window(recording)};
        /* A trace shows only what threads did. */
        bool is_wanted = like.owner != NO_SERIES && (!recording->slices.needs_all || sample->kind == PROFILE_CPU ||
                                                     sample->kind == PROFILE_OFFCPU);
        if (!is_wanted ||
            (add_part(sample, true, like, &recording->slices) && add_part(sample, false, like, &recording->slices)))
            continue;
        if (recording->slices.all.count < recording->slices.limit)
            return error_no_memory(error);
        return error_set(error, "a trace holds at most %zu slices; narrow it with --from and --to, or with --pid",
                         recording->slices.limit);
    }
    return 0;
}
