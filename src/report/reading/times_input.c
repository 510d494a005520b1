#include "report/reading/times_input.h"

#include "base/hash_table.h"

/* The threads that began a wait at or after that time. */
static bool find_later_waiters(const struct pprof *profile, const struct profile_times *times, int64_t time_ns,
                               struct hash_table *tids)
{
    uint32_t tid_key = pprof_find_string(profile, "tid");
    for (size_t i = 0; i < pprof_sample_count(profile); i++) {
        struct pprof_sample sample = pprof_sample_at(profile, i);
        const struct event_list *list = times_of_sample(times, i);
        if (!list || list->is_borrowed ||
            (int64_t)times->events.items[list->first + list->count - 1].start_ns < time_ns)
            continue;
        for (size_t label = 0; label < sample.label_count; label++)
            if (sample.labels[label].key == tid_key && !hash_table_insert(tids, &sample.labels[label].number, NULL))
                return false;
    }
    return true;
}

static int drop_later_deadlocks(json_t *deadlocks, const struct pprof *const *profiles, const struct times *times,
                                int64_t time_ns, struct error *error)
{
    struct hash_table tids = HASH_SET_OF(int64_t);
    bool fits = true;
    for (int kind = PROFILE_LOCK; json_array_size(deadlocks) && kind <= PROFILE_OFFCPU; kind++)
        fits &= !profiles[kind] || find_later_waiters(profiles[kind], &times->of[kind], time_ns, &tids);
    for (size_t i = json_array_size(deadlocks); i-- > 0;) {
        const json_t *threads = json_object_get(json_array_get(deadlocks, i), "threads");
        bool is_later = false;
        for (size_t t = 0; t < json_array_size(threads); t++) {
            int64_t tid = json_integer_value(json_object_get(json_array_get(threads, t), "tid"));
            is_later |= hash_table_find(&tids, &tid) != NULL;
        }
        if (is_later)
            json_array_remove(deadlocks, i);
    }
    hash_table_clear(&tids);
    return fits ? 0 : error_no_memory(error);
}

static int make_slices(const struct report_input *input, struct input_contents *contents, const struct times *times,
                       struct error *error)
{
    const struct pprof *profiles[PROFILE_COUNT] = {0};
    for (size_t i = 0; i < contents->profile_count; i++) {
        if (contents->kinds[i] == PROFILE_COUNT || profiles[contents->kinds[i]])
            return error_set(error, "has no times for one of the batch's profiles");
        profiles[contents->kinds[i]] = contents->profiles[i];
    }
    contents->window_start_ns = input->window.from_ns;
    contents->slices = (struct sample_slices){.window_ns = input->window.to_ns - input->window.from_ns,
                                              .from_ns = input->start_ns - input->window.from_ns,
                                              .to_ns = input->end_ns - input->window.from_ns};
    if (sample_slices_make(&contents->slices, profiles, times, error))
        return -1;
    return drop_later_deadlocks(json_object_get(contents->manifest, "deadlocks"), profiles, times,
                                contents->slices.to_ns, error);
}

int times_input_read(const struct report_input *input, struct input_contents *contents, struct error *error)
{
    struct blob file = {0};
    struct times times = {0};
    uint64_t window_ns = (uint64_t)(input->window.to_ns - input->window.from_ns);
    bool failed = (!input->batch && input_read_part(input, BATCH_TIMES_NAME, TIMES_MAX_BYTES, &file, error)) ||
                  times_decode(input->batch ? &input->batch->times : &file, window_ns, &times, error) ||
                  make_slices(input, contents, &times, error);
    free(file.bytes);
    times_clear(&times);
    if (!failed)
        return 0;
    sample_slices_clear(&contents->slices);
    return error_prefix(error, "%s/" BATCH_TIMES_NAME, input->path);
}
