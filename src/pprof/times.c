#include "pprof/times.h"

#include <math.h>

void times_clear(struct times *times)
{
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        array_clear(&times->of[kind].list_of_sample);
        array_clear(&times->of[kind].lists);
        array_clear(&times->of[kind].events);
        times->of[kind].is_thinned = false;
    }
}

static double weight_of(const struct timed_event *event, bool is_count)
{
    return is_count && event->length_ns ? event->weight / (double)event->length_ns : event->weight;
}

static int64_t part_of(int64_t value, double share)
{
    /* A double cannot hold every value, and the largest round up to what no int64_t holds. */
    return share < 1 - 1e-12 ? llround((double)value * share) : value;
}

/* A thread that was never sampled ran at one of its lenders' times, not a little at all of them. */
static uint64_t pick_time(const struct timed_event *events, const struct event_list *list, size_t sample)
{
    double left = fmod((double)sample * (M_SQRT2 - 1), 1) * list->weight;
    uint32_t i = 0;
    while (i + 1 < list->count && (left -= events[i].weight) > 0)
        i++;
    return events[i].start_ns;
}

bool times_divide(const struct profile_times *times, size_t sample, int64_t value, bool is_count,
                  timed_value_list *values)
{
    const struct event_list *list = times_of_sample(times, sample);
    values->count = 0;
    if (!value || !list)
        return !value || array_push(values, (struct timed_value){0, value});
    const struct timed_event *events = &times->events.items[list->first];
    if (list->is_borrowed)
        return array_push(values, (struct timed_value){pick_time(events, list, sample), value});
    if (!array_reserve(values, (size_t)list->count + 1))
        return false;

    double all = 0, sum = 0, untimed_share = list->untimed_weight / list->weight;
    for (uint32_t i = 0; i < list->count; i++)
        all += weight_of(&events[i], is_count);
    int64_t given = part_of(value, untimed_share);
    if (given)
        values->items[values->count++] = (struct timed_value){0, given};
    for (uint32_t i = 0; i < list->count; i++) {
        sum += weight_of(&events[i], is_count);
        int64_t reached = i + 1 < list->count ? part_of(value, untimed_share + (1 - untimed_share) * sum / all) : value;
        if (reached != given)
            values->items[values->count++] = (struct timed_value){events[i].start_ns, reached - given};
        given = reached;
    }
    return true;
}
