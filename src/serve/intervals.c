#include "serve/intervals.h"

#include <string.h>

#include "base/file.h"
#include "base/thread.h"

#define MAX_INTERVALS 4
/* For a window that has closed to become a batch. */
#define BATCH_WORKER_PATIENCE_NS (60 * NS_PER_S)

/* The batches that a request with ?seconds has yet to add. */
struct inbox {
    ARRAY_OF(struct batch *) batches;
    bool missed_one;
    int wakeup_fd;
};

struct intervals {
    struct profiler *profiler;
    struct system_clock system;
    pthread_mutex_t mutex;
    struct inbox *inboxes[MAX_INTERVALS];
};

struct intervals *intervals_new(struct profiler *profiler, struct error *error)
{
    struct intervals *intervals = malloc(sizeof(*intervals));
    if (!intervals) {
        error_no_memory(error);
        return NULL;
    }
    *intervals = (struct intervals){.profiler = profiler, .mutex = PTHREAD_MUTEX_INITIALIZER};
    system_clock_init(&intervals->system);
    return intervals;
}

void intervals_free(struct intervals *intervals)
{
    if (!intervals)
        return;
    pthread_mutex_destroy(&intervals->mutex);
    free(intervals);
}

void intervals_offer(struct intervals *intervals, struct batch *batch)
{
    pthread_mutex_lock(&intervals->mutex);
    for (size_t i = 0; i < MAX_INTERVALS; i++) {
        struct inbox *inbox = intervals->inboxes[i];
        if (!inbox)
            continue;
        if (array_push(&inbox->batches, batch))
            batch_hold(batch);
        else
            inbox->missed_one = true;
        wakeup_signal(inbox->wakeup_fd);
    }
    pthread_mutex_unlock(&intervals->mutex);
}

/* A request with ?seconds: a snapshot is subtracted at its start, the windows that end meanwhile are added, and then
 * a snapshot of the window that is open at its end. */
struct interval {
    struct intervals *intervals;
    struct inbox inbox;
    struct pollfd fds[3];
    struct profile_sum *sum;
    uint64_t next_seq; /* the first window that is not in the sum yet */
    uint64_t end_seq;
};

static bool swap_inbox(struct intervals *intervals, struct inbox *old, struct inbox *new)
{
    pthread_mutex_lock(&intervals->mutex);
    size_t i = 0;
    while (i < MAX_INTERVALS && intervals->inboxes[i] != old)
        i++;
    if (i < MAX_INTERVALS)
        intervals->inboxes[i] = new;
    pthread_mutex_unlock(&intervals->mutex);
    return i < MAX_INTERVALS;
}

static int refuse_gap(struct error *error)
{
    return error_set(error, "a window of that time did not become a batch");
}

static int empty_inbox(struct interval *interval, struct error *error)
{
    wakeup_clear(interval->inbox.wakeup_fd);
    pthread_mutex_lock(&interval->intervals->mutex);
    struct inbox taken = interval->inbox;
    memset(&interval->inbox.batches, 0, sizeof(interval->inbox.batches));
    pthread_mutex_unlock(&interval->intervals->mutex);
    int result = taken.missed_one ? error_no_memory(error) : 0;
    for (size_t i = 0; i < taken.batches.count; i++) {
        struct batch *batch = taken.batches.items[i];
        if (result == 0 && batch->seq > interval->next_seq && interval->next_seq < interval->end_seq)
            result = refuse_gap(error);
        if (result == 0 && batch->seq == interval->next_seq && batch->seq < interval->end_seq)
            result = profile_sum_add(interval->sum, batch, error);
        interval->next_seq = MAX(interval->next_seq, batch->seq + 1);
        batch_release(batch);
    }
    array_clear(&taken.batches);
    return result;
}

/* Adds batches until the one before end_seq, or the deadline. */
static int add_batches(struct interval *interval, uint64_t deadline_ns, struct error *error)
{
    struct clock *clock = &interval->intervals->system.clock;
    while (interval->next_seq < interval->end_seq && clock->wait(clock, interval->fds, 3, deadline_ns) > 0) {
        if (interval->fds[1].revents || interval->fds[2].revents) {
            error_set(error, "the request was interrupted");
            return pull_come_back_later(error);
        }
        if (empty_inbox(interval, error) < 0)
            return -1;
    }
    return 0;
}

static int finish_interval(struct interval *interval, uint64_t start_ns, struct blob *gzipped, struct error *error)
{
    struct clock *clock = &interval->intervals->system.clock;
    /* There is none if profiling was disabled meanwhile; then the windows that have closed are all. */
    struct batch *last = profiler_snapshot(interval->intervals->profiler, NULL);
    uint64_t end_ns = last ? last->end_ns : clock->wall_ns(clock);
    interval->end_seq = last ? last->seq : profiler_status(interval->intervals->profiler).next_seq;
    int result = add_batches(interval, clock->now_ns(clock) + BATCH_WORKER_PATIENCE_NS, error);
    if (result == 0 && interval->next_seq < interval->end_seq)
        result = refuse_gap(error);
    if (result == 0 && last)
        result = profile_sum_add(interval->sum, last, error);
    if (result == 0)
        result = profile_sum_encode(interval->sum, start_ns, end_ns > start_ns ? end_ns - start_ns : 1, gzipped, error);
    batch_release(last);
    return result;
}

static int run_interval(struct interval *interval, const struct pull_route *route, uint64_t duration_ns,
                        struct blob *gzipped, struct error *error)
{
    struct clock *clock = &interval->intervals->system.clock;
    uint64_t deadline_ns = clock->now_ns(clock) + duration_ns;
    struct batch *first = profiler_snapshot(interval->intervals->profiler, error);
    if (!first)
        return pull_come_back_later(error);
    uint64_t start_ns = first->end_ns;
    interval->next_seq = first->seq;
    int result = first->profiles[route->kind].size ? profile_sum_subtract(interval->sum, first, error)
                                                   : pull_route_refuse_absent(route, error);
    batch_release(first);
    if (result < 0 || add_batches(interval, deadline_ns, error) < 0)
        return -1;
    return finish_interval(interval, start_ns, gzipped, error);
}

int intervals_run(struct intervals *intervals, const struct pull_route *route, uint64_t duration_ns,
                  const struct pollfd cancels[2], struct blob *gzipped, struct error *error)
{
    int wakeup_fd = wakeup_new(error);
    if (wakeup_fd < 0)
        return -1;
    struct interval interval = {.intervals = intervals,
                                .inbox.wakeup_fd = wakeup_fd,
                                .fds = {{wakeup_fd, POLLIN, 0}, cancels[0], cancels[1]},
                                .sum = pull_route_new_sum(route),
                                .end_seq = UINT64_MAX};
    int result;
    if (!interval.sum) {
        result = error_no_memory(error);
    } else if (!swap_inbox(intervals, NULL, &interval.inbox)) {
        error_set(error, "%d requests with ?seconds are already under way", MAX_INTERVALS);
        result = pull_come_back_later(error);
    } else {
        result = run_interval(&interval, route, duration_ns, gzipped, error);
        swap_inbox(intervals, &interval.inbox, NULL);
        interval.end_seq = 0;
        empty_inbox(&interval, NULL);
    }
    profile_sum_free(interval.sum);
    file_close(&wakeup_fd);
    return result;
}
