#include "pprof/gzip.h"
#include "pprof/times.h"
#include "pprof/wire.h"

/* From proto/times.proto. */
enum column {
    SAMPLE_LIST = 1,
    LIST_SIZE,
    LIST_UNTIMED_WEIGHT,
    LIST_IS_BORROWED,
    EVENT_START,
    EVENT_LENGTH,
    EVENT_WEIGHT,
    EVENT_WAKER_TID,
    IS_THINNED,
    COLUMN_END,
};

struct reader {
    struct wire columns[COLUMN_END];
    uint64_t window_us;
    bool is_short; /* a column ended early */
    struct error *error;
};

static uint64_t next(struct reader *reader, enum column column)
{
    uint64_t value = 0;
    reader->is_short |= !wire_read_varint(&reader->columns[column], &value);
    return value;
}

static int read_events(struct reader *reader, struct event_list *list, struct profile_times *times)
{
    uint64_t start_us = 0;
    for (uint32_t i = 0; i < list->count && !reader->is_short; i++) {
        uint64_t step_us = next(reader, EVENT_START), length_us = next(reader, EVENT_LENGTH);
        uint64_t weight = next(reader, EVENT_WEIGHT) ?: length_us, waker_tid = next(reader, EVENT_WAKER_TID);
        if (step_us >= reader->window_us - start_us || length_us > reader->window_us - (start_us += step_us))
            return error_set(reader->error, "corrupt times: an event lies outside the window");
        if (!reader->is_short && (!weight || waker_tid > INT32_MAX))
            return error_set(reader->error, "corrupt times: an event has no weight, or an impossible waker");
        struct timed_event event = {start_us * NS_PER_US, length_us * NS_PER_US, (double)weight * NS_PER_US,
                                    (uint32_t)waker_tid};
        list->weight += event.weight;
        if (!array_push(&times->events, event))
            return error_no_memory(reader->error);
    }
    return 0;
}

static int read_lists(struct reader *reader, struct profile_times *times)
{
    while (wire_has_more(&reader->columns[LIST_SIZE]) && !reader->is_short) {
        uint64_t count = next(reader, LIST_SIZE);
        if (!count || count > TIMES_MAX_ROWS - times->events.count)
            return error_set(reader->error, "corrupt times: a list is empty, or past %llu events", TIMES_MAX_ROWS);
        struct event_list list = {.first = (uint32_t)times->events.count, .count = (uint32_t)count};
        list.weight = list.untimed_weight = (double)next(reader, LIST_UNTIMED_WEIGHT) * NS_PER_US;
        list.is_borrowed = next(reader, LIST_IS_BORROWED);
        if (read_events(reader, &list, times))
            return -1;
        if (!array_push(&times->lists, list))
            return error_no_memory(reader->error);
    }
    return 0;
}

static int read_samples(struct reader *reader, uint32_t *uses, struct profile_times *times)
{
    uint64_t number = 0;
    while (wire_has_more(&reader->columns[SAMPLE_LIST]) && !reader->is_short) {
        uint64_t zigzag = next(reader, SAMPLE_LIST);
        number += zigzag >> 1 ^ -(zigzag & 1);
        if (number > times->lists.count || times->list_of_sample.count == TIMES_MAX_ROWS)
            return error_set(reader->error, "corrupt times: a sample has no such list, or is past %llu samples",
                             TIMES_MAX_ROWS);
        if (number && ++uses[number] > TIMES_MAX_SHARING && times->lists.items[number - 1].count > TIMES_MAX_SHARING)
            return error_set(reader->error, "corrupt times: too many samples share a long list");
        if (!array_push(&times->list_of_sample, (uint32_t)number))
            return error_no_memory(reader->error);
    }
    return 0;
}

static int read_profile(struct wire message, uint64_t window_ns, struct profile_times *times, struct error *error)
{
    struct reader reader = {.window_us = (window_ns + NS_PER_US - 1) / NS_PER_US, .error = error};
    for (struct wire_field field; wire_has_more(&message);) {
        if (!wire_read_field(&message, &field) || (field.number < COLUMN_END && reader.columns[field.number].at))
            return error_set(error, "corrupt times: a field is malformed or repeated");
        if (field.number < COLUMN_END)
            reader.columns[field.number] = field.body;
    }
    times->is_thinned = wire_has_more(&reader.columns[IS_THINNED]) && next(&reader, IS_THINNED);
    if (read_lists(&reader, times))
        return -1;
    uint32_t *uses = calloc(times->lists.count + 1, sizeof(*uses));
    int result = uses ? read_samples(&reader, uses, times) : error_no_memory(error);
    free(uses);
    return !result && reader.is_short ? error_set(error, "corrupt times: a column is cut short") : result;
}

static int read_profiles(struct wire message, uint64_t window_ns, struct times *times, struct error *error)
{
    unsigned seen = 0;
    for (struct wire_field field; wire_has_more(&message);) {
        if (!wire_read_field(&message, &field) || (field.number <= PROFILE_COUNT && seen & 1U << field.number))
            return error_set(error, "corrupt times: a field is malformed or repeated");
        if (field.number > PROFILE_COUNT)
            continue;
        seen |= 1U << field.number;
        if (read_profile(field.body, window_ns, &times->of[field.number - 1], error))
            return -1;
    }
    return 0;
}

int times_decode(const struct blob *blob, uint64_t window_ns, struct times *times, struct error *error)
{
    *times = (struct times){0};
    struct blob plain = {0};
    if (!blob->size)
        return 0;
    if (blob->size <= TIMES_MAX_BYTES && gzip_unpack(blob->bytes, blob->size, &plain, error))
        return -1;
    int result = MAX(blob->size, plain.size) > TIMES_MAX_BYTES
                     ? error_set(error, "larger than the limit of %llu MiB", TIMES_MAX_BYTES / MIB)
                     : read_profiles((struct wire){plain.bytes, plain.bytes + plain.size}, window_ns, times, error);
    free(plain.bytes);
    if (result)
        times_clear(times);
    return result;
}
