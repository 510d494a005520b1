#include <math.h>

#include "pprof/gzip.h"
#include "pprof/times.h"
#include "proto/times.pb-c.h"

/* What the lightest event of a list without lengths is written as. Equal weights then take no room. */
#define LEAST_POINT_WEIGHT 32
#define MAX_WEIGHT 1e18

static uint64_t whole_weight(double weight)
{
    return (uint64_t)llround(fmin(weight, MAX_WEIGHT));
}

/* The weight that is written as 1. */
static double unit_of(const struct timed_event *events, uint32_t count)
{
    double least = INFINITY;
    for (uint32_t i = 0; i < count; i++) {
        if (events[i].length_ns)
            return NS_PER_US;
        least = fmin(least, events[i].weight);
    }
    return least / LEAST_POINT_WEIGHT;
}

static void write_list(const struct profile_times *times, size_t index, Batch__ProfileTimes *message)
{
    const struct event_list *list = &times->lists.items[index];
    const struct timed_event *events = &times->events.items[list->first];
    double unit = unit_of(events, list->count);
    message->list_size[index] = list->count;
    message->list_untimed_weight[index] = whole_weight(list->untimed_weight / unit);
    message->list_is_borrowed[index] = list->is_borrowed;
    uint64_t last_us = 0;
    for (uint32_t i = 0; i < list->count; i++) {
        const struct timed_event *event = &events[i];
        /* Both ends are rounded alike, so that a thread's events still meet and never overlap. */
        uint64_t start_us = event->start_ns / NS_PER_US;
        uint64_t length_us = (event->start_ns + event->length_ns) / NS_PER_US - start_us;
        bool weighs_its_length = length_us && event->weight == (double)event->length_ns;
        size_t row = list->first + i;
        message->event_start[row] = start_us - last_us;
        message->event_length[row] = length_us;
        message->event_weight[row] = weighs_its_length ? 0 : whole_weight(event->weight / unit) ?: 1;
        message->event_waker_tid[row] = event->waker_tid;
        last_us = start_us;
    }
}

/* All columns lie in one block, which `sample_list` owns. */
static bool write_profile(const struct profile_times *times, Batch__ProfileTimes *message)
{
    size_t samples = times->list_of_sample.count, lists = times->lists.count, events = times->events.count;
    uint64_t *block = calloc(samples + 3 * lists + 4 * events, sizeof(*block));
    if (!block)
        return false;
    message->sample_list = (int64_t *)block;
    message->n_sample_list = samples;
    message->list_size = block + samples;
    message->list_untimed_weight = message->list_size + lists;
    message->list_is_borrowed = message->list_untimed_weight + lists;
    message->n_list_size = message->n_list_untimed_weight = message->n_list_is_borrowed = lists;
    message->event_start = message->list_is_borrowed + lists;
    message->event_length = message->event_start + events;
    message->event_weight = message->event_length + events;
    message->event_waker_tid = message->event_weight + events;
    message->n_event_start = message->n_event_length = message->n_event_weight = message->n_event_waker_tid = events;
    message->is_thinned = times->is_thinned;
    const uint32_t *numbers = times->list_of_sample.items;
    for (size_t i = 0; i < samples; i++)
        message->sample_list[i] = (int64_t)numbers[i] - (i ? numbers[i - 1] : 0);
    for (size_t i = 0; i < lists; i++)
        write_list(times, i, message);
    return true;
}

int times_encode(const struct times *times, struct blob *gzipped, struct error *error)
{
    Batch__Times message = BATCH__TIMES__INIT;
    Batch__ProfileTimes profiles[PROFILE_COUNT];
    Batch__ProfileTimes **fields[PROFILE_COUNT] = {&message.cpu, &message.alloc, &message.lock, &message.offcpu};
    bool fits = true;
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        batch__profile_times__init(&profiles[kind]);
        if (times->of[kind].lists.count) {
            *fields[kind] = &profiles[kind];
            fits &= write_profile(&times->of[kind], &profiles[kind]);
        }
    }
    uint8_t *plain = fits ? malloc(batch__times__get_packed_size(&message) + 1) : NULL;
    int result = plain ? gzip_pack(plain, batch__times__pack(&message, plain), gzipped, error) : error_no_memory(error);
    free(plain);
    for (int kind = 0; kind < PROFILE_COUNT; kind++)
        free(profiles[kind].sample_list);
    return result;
}
