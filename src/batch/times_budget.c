/* An event that weighs as much as the threshold stays as it is. A list's lighter ones are laid end to end in order of
 * time, and those stay that are under evenly spaced marks with a random offset. They share the weight of all. */
#include "batch/times_budget.h"

#include <math.h>
#include <xxhash.h>

/* Times get as many bytes as the profiles, within these. A small program has few stacks, but may have many waits. */
#define MIN_BYTES (32 * KIB)
#define MAX_BYTES MIB
/* Fewer than any event takes, so that a first try is not spent on far too many. */
#define LEAST_EVENT_BYTES 2
#define MAX_TRIES 4
#define THRESHOLD_STEP 1.25

struct light_events {
    uint32_t count;
    uint32_t marks;
    double weight;
};

static struct light_events find_light(const struct timed_event *events, uint32_t count, double threshold)
{
    struct light_events light = {0};
    for (uint32_t i = 0; i < count; i++) {
        light.count += events[i].weight < threshold;
        light.weight += events[i].weight < threshold ? events[i].weight : 0;
    }
    light.marks = light.count ? (uint32_t)ceil(light.weight / threshold) : 0;
    return light;
}

/* Those beyond the one light event that a list keeps in any case. */
static size_t count_extra(const struct profile_times *times, double threshold)
{
    size_t count = 0;
    for (size_t i = 0; i < times->lists.count; i++) {
        const struct event_list *list = &times->lists.items[i];
        struct light_events light = find_light(&times->events.items[list->first], list->count, threshold);
        count += list->count - light.count + light.marks - 1;
    }
    return count;
}

/* 0 if all fit. */
static double find_threshold(const struct profile_times *times, size_t max_events)
{
    if (times->events.count <= max_events)
        return 0;
    size_t max_extra = max_events - MIN(max_events, times->lists.count);
    double low = 1, high = 1;
    for (size_t i = 0; i < times->lists.count; i++)
        high = fmax(high, 2 * times->lists.items[i].weight);
    while (high > low * THRESHOLD_STEP) {
        double middle = sqrt(low * high);
        *(count_extra(times, middle) > max_extra ? &low : &high) = middle;
    }
    return high;
}

/* Returns how many it wrote. `to` is not after `events`. */
static uint32_t thin_list(const struct timed_event *events, uint32_t count, double threshold, struct timed_event *to)
{
    struct light_events light = find_light(events, count, threshold);
    double spacing = light.weight / MAX(light.marks, 1), sum = 0;
    double offset = (double)(XXH3_64bits_withSeed(&light.weight, sizeof(double), events[0].start_ns) >> 11) * 0x1p-53;
    uint32_t kept = 0, seen = 0, passed = 0;
    for (uint32_t i = 0; i < count; i++) {
        struct timed_event event = events[i];
        if (event.weight < threshold && light.marks < light.count) {
            sum += event.weight;
            uint32_t reached =
                ++seen == light.count ? light.marks : MIN((uint32_t)(sum / spacing + offset), light.marks);
            event.weight = (reached - passed) * spacing;
            passed = reached;
        }
        if (event.weight > 0)
            to[kept++] = event;
    }
    return kept;
}

bool times_budget_thin(struct profile_times *times, size_t max_events)
{
    uint32_t *uses = calloc(times->lists.count + 1, sizeof(*uses));
    if (!uses)
        return false;
    for (size_t i = 0; i < times->list_of_sample.count; i++)
        uses[times->list_of_sample.items[i]]++;
    double threshold = find_threshold(times, max_events);
    uint32_t kept = 0;
    for (size_t i = 0; i < times->lists.count; i++) {
        struct event_list *list = &times->lists.items[i];
        bool is_too_long = MIN(uses[i + 1], list->count) > TIMES_MAX_SHARING;
        double own_threshold = fmax(threshold, is_too_long ? list->weight / (TIMES_MAX_SHARING - 2) : 0);
        list->count =
            thin_list(&times->events.items[list->first], list->count, own_threshold, &times->events.items[kept]);
        list->first = kept;
        kept += list->count;
    }
    times->is_thinned |= kept < times->events.count;
    times->events.count = kept;
    free(uses);
    return true;
}

static size_t count_events(const struct times *times, size_t max_each)
{
    size_t count = 0;
    for (int kind = 0; kind < PROFILE_COUNT; kind++)
        count += MAX(MIN(times->of[kind].events.count, max_each), times->of[kind].lists.count);
    return count;
}

/* The profile with most events gives way first. */
static bool thin_all(struct times *times, size_t max_events)
{
    size_t max_each = max_events;
    while (max_each && count_events(times, max_each) > max_events)
        max_each = max_each * 15 / 16;
    for (int kind = 0; kind < PROFILE_COUNT; kind++)
        if (!times_budget_thin(&times->of[kind], max_each))
            return false;
    return true;
}

int times_budget_write(struct times *times, struct batch *batch, struct error *error)
{
    size_t max_bytes = 0;
    for (int kind = 0; kind < PROFILE_COUNT; kind++)
        max_bytes += batch->profiles[kind].size;
    max_bytes = MIN(MAX(max_bytes, MIN_BYTES), MAX_BYTES);
    size_t max_events = max_bytes / LEAST_EVENT_BYTES;
    for (int tries = 1;; tries++) {
        if (!thin_all(times, max_events))
            return error_no_memory(error);
        if (times_encode(times, &batch->times, error))
            return -1;
        size_t count = count_events(times, SIZE_MAX);
        if (batch->times.size <= max_bytes || count == count_events(times, 0) || tries == MAX_TRIES)
            return 0;
        /* Those that stay cost more each, since they need their weights. */
        max_events = tries + 1 < MAX_TRIES ? count * max_bytes / batch->times.size * 4 / 5 : 0;
        free(batch->times.bytes);
        batch->times = (struct blob){0};
    }
}
