/* When the samples of a batch's pprof files happened: its `times` blob, decoded. Not thread-safe.
 *
 * A pprof sample has a list of events, which several may share. Its values are divided among those in proportion to
 * their weights, so times never change a total. docs/batches.md has the format. */
#pragma once

#include "base/array.h"
#include "base/error.h"
#include "model/batch.h"

#define TIMES_MAX_BYTES (32 * MIB) /* packed or not */
#define TIMES_MAX_ROWS (4 * MIB)   /* of each table */
/* A list has at most this many events, or at most this many samples, so that their pairs grow no faster than both. */
#define TIMES_MAX_SHARING 256

/* A CPU sample or an allocation, which have no length, or the blocked or the runnable part of a wait. */
struct timed_event {
    uint64_t start_ns; /* since the window's start; the event lies within the window */
    uint64_t length_ns;
    double weight;      /* above 0. That of a wait which stands for itself alone is its length */
    uint32_t waker_tid; /* or 0 */
};

struct event_list {
    uint32_t first;
    uint32_t count;        /* at least 1 */
    double untimed_weight; /* of the part of the values of which no time is known */
    double weight;         /* of that and of all its events */
    bool is_borrowed;      /* the events are those of the threads that lent the sample its stack */
};

struct profile_times {
    ARRAY_OF(uint32_t) list_of_sample; /* an index + 1, or 0 */
    ARRAY_OF(struct event_list) lists;
    ARRAY_OF(struct timed_event) events; /* list by list, and in order of time */
    bool is_thinned;                     /* some events stand for others that were sampled too */
};

/* All zeros has no times. */
struct times {
    struct profile_times of[PROFILE_COUNT];
};

void times_clear(struct times *times);

/* Takes hostile bytes; an empty blob has no times. After a failure `times` is empty. */
int times_decode(const struct blob *blob, uint64_t window_ns, struct times *times, struct error *error);

/* Rounds to microseconds. The weights of events without a length keep only their proportions. */
int times_encode(const struct times *times, struct blob *gzipped, struct error *error);

/* By the sample's index in its pprof file. NULL if no time of it is known. */
static inline const struct event_list *times_of_sample(const struct profile_times *times, size_t sample)
{
    uint32_t number = sample < times->list_of_sample.count ? times->list_of_sample.items[sample] : 0;
    return number ? &times->lists.items[number - 1] : NULL;
}

struct timed_value {
    uint64_t time_ns; /* since the window's start, and before its end; a wait's is its start */
    int64_t value;
};

typedef ARRAY_OF(struct timed_value) timed_value_list;

/* Replaces `values` by the parts of one value of a sample, which add up to it exactly; none is 0. What has no time is
 * at the window's start. `is_count` is for `switches` and `contentions`. False when out of memory. */
bool times_divide(const struct profile_times *times, size_t sample, int64_t value, bool is_count,
                  timed_value_list *values);
