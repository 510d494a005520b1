#include "serve/pull.h"

#include <string.h>

#include "base/budget.h"
#include "base/file.h"
#include "base/thread.h"
#include "serve/profile_sum.h"

#define MAX_INTERVALS 4
/* Summing costs a decode in every window, so it stops when nobody asks any more. */
#define ABANDONED_NS (3600 * NS_PER_S)
/* For a window that has closed to become a batch. */
#define FINISHER_PATIENCE_NS (60 * NS_PER_S)

static const struct value_type block_types[] = {{"contentions", "count"}, {"delay", "nanoseconds"}};

const struct pull_route pull_routes[] = {
    {"cpu", PROFILE_CPU, PULL_LAST_WINDOW, NULL, "CPU time in the last window"},
    {"alloc", PROFILE_ALLOC, PULL_LAST_WINDOW, NULL, "Allocations in the last window, and the live heap"},
    {"lock", PROFILE_LOCK, PULL_LAST_WINDOW, NULL, "Lock waits in the last window"},
    {"offcpu", PROFILE_OFFCPU, PULL_LAST_WINDOW, NULL, "Off-CPU time in the last window"},
    {"profile", PROFILE_CPU, PULL_LAST_WINDOW, NULL, "Go's name for cpu"},
    {"allocs", PROFILE_ALLOC, PULL_CUMULATIVE, NULL, "Allocations since the first request, and the live heap"},
    {"heap", PROFILE_ALLOC, PULL_CUMULATIVE, NULL, "The same"},
    {"mutex", PROFILE_LOCK, PULL_CUMULATIVE, NULL, "Lock waits since the first request"},
    {"block", PROFILE_OFFCPU, PULL_CUMULATIVE, block_types, "Off-CPU time since the first request"},
    {"delta_heap", PROFILE_ALLOC, PULL_DELTA, NULL, "Allocations since the previous request, and the live heap"},
    {"delta_mutex", PROFILE_LOCK, PULL_DELTA, NULL, "Lock waits since the previous request"},
    {"delta_block", PROFILE_OFFCPU, PULL_DELTA, block_types, "Off-CPU time since the previous request"},
    {0},
};

struct running_sum {
    struct profile_sum *sum; /* NULL until a request */
    uint64_t start_ns;
    uint64_t end_ns;
    uint64_t asked_ns;
};

/* The batches that a request with ?seconds has yet to add. */
struct inbox {
    ARRAY_OF(struct batch *) batches;
    bool missed_one;
    int wakeup_fd;
};

struct pull {
    struct profiler *profiler;
    struct log *log;
    struct system_clock system;
    size_t max_sum_bytes;

    pthread_mutex_t mutex;
    struct batch *last;
    struct running_sum sums[ARRAY_LENGTH(pull_routes)];
    struct inbox *inboxes[MAX_INTERVALS];
};

static struct profile_sum *new_sum(const struct pull_route *route)
{
    return profile_sum_new(route->kind, route->types, route->types);
}

static void drop_sum(struct running_sum *running)
{
    profile_sum_free(running->sum);
    running->sum = NULL;
}

static void add_to_sum(struct pull *pull, size_t index, const struct batch *batch)
{
    struct running_sum *running = &pull->sums[index];
    struct error error;
    if (profile_sum_add(running->sum, batch, &error) < 0 || profile_sum_bytes(running->sum) > pull->max_sum_bytes) {
        log_warning(pull->log, "/debug/pprof/%s has outgrown its memory, and counts from zero again",
                    pull_routes[index].name);
        drop_sum(running);
    }
    running->end_ns = batch->end_ns;
}

static void take_batch(void *context, struct batch *batch)
{
    struct pull *pull = context;
    pthread_mutex_lock(&pull->mutex);
    batch_release(pull->last);
    pull->last = batch_hold(batch);
    for (size_t i = 0; pull_routes[i].name; i++) {
        if (clock_monotonic_ns() - pull->sums[i].asked_ns > ABANDONED_NS)
            drop_sum(&pull->sums[i]);
        if (pull->sums[i].sum)
            add_to_sum(pull, i, batch);
    }
    for (size_t i = 0; i < MAX_INTERVALS; i++) {
        struct inbox *inbox = pull->inboxes[i];
        if (!inbox)
            continue;
        if (array_push(&inbox->batches, batch))
            batch_hold(batch);
        else
            inbox->missed_one = true;
        wakeup_signal(inbox->wakeup_fd);
    }
    pthread_mutex_unlock(&pull->mutex);
}

struct pull *pull_new(struct profiler *profiler, struct log *log, struct error *error)
{
    struct pull *pull = malloc(sizeof(*pull));
    if (!pull) {
        error_no_memory(error);
        return NULL;
    }
    *pull =
        (struct pull){.profiler = profiler,
                      .log = log,
                      .max_sum_bytes = budget_divide(profiler_options(profiler)->max_memory_bytes).sample_set_bytes / 2,
                      .mutex = PTHREAD_MUTEX_INITIALIZER};
    system_clock_init(&pull->system);
    if (profiler_subscribe(profiler, take_batch, pull, error) == 0)
        return pull;
    free(pull);
    return NULL;
}

void pull_free(struct pull *pull)
{
    if (!pull)
        return;
    profiler_unsubscribe(pull->profiler, take_batch, pull);
    for (size_t i = 0; pull_routes[i].name; i++)
        drop_sum(&pull->sums[i]);
    batch_release(pull->last);
    pthread_mutex_destroy(&pull->mutex);
    free(pull);
}

static int come_back_later(struct error *error)
{
    error->code = EAGAIN;
    return -1;
}

static int refuse_absent_profile(const struct pull_route *route, struct error *error)
{
    error_set(error, "the %s profile is not being recorded", profile_formats[route->kind].name);
    return come_back_later(error);
}

static int encode_batch(const struct pull_route *route, const struct batch *batch, struct blob *gzipped,
                        struct error *error)
{
    const struct blob *own = &batch->profiles[route->kind];
    if (!own->size)
        return refuse_absent_profile(route, error);
    if (route->mode == PULL_LAST_WINDOW) {
        *gzipped = (struct blob){malloc(own->size), own->size};
        return gzipped->bytes && memcpy(gzipped->bytes, own->bytes, own->size) ? 0 : error_no_memory(error);
    }
    struct profile_sum *sum = new_sum(route);
    int result = sum ? profile_sum_add(sum, batch, error) : error_no_memory(error);
    if (result == 0)
        result = profile_sum_encode(sum, batch->start_ns,
                                    route->mode == PULL_DELTA ? batch->end_ns - batch->start_ns : 0, gzipped, error);
    profile_sum_free(sum);
    return result;
}

/* Called with the mutex, once there is a last batch. */
static int encode_running_sum(struct pull *pull, const struct pull_route *route, struct blob *gzipped,
                              struct error *error)
{
    struct running_sum *running = &pull->sums[route - pull_routes];
    running->asked_ns = clock_monotonic_ns();
    if (!running->sum) {
        running->start_ns = pull->last->start_ns;
        running->end_ns = pull->last->end_ns;
        running->sum = pull->last->profiles[route->kind].size ? new_sum(route) : NULL;
        if (!running->sum || profile_sum_add(running->sum, pull->last, error) < 0) {
            drop_sum(running);
            return pull->last->profiles[route->kind].size ? error_no_memory(error)
                                                          : refuse_absent_profile(route, error);
        }
    }
    /* A scraper files a profile under its time, and takes one with a duration for a difference. */
    if (route->mode == PULL_CUMULATIVE)
        return profile_sum_encode(running->sum, pull->system.clock.wall_ns(&pull->system.clock), 0, gzipped, error);
    uint64_t duration_ns = running->end_ns > running->start_ns ? running->end_ns - running->start_ns : 1;
    if (profile_sum_encode(running->sum, running->start_ns, duration_ns, gzipped, error) < 0)
        return -1;
    /* What is left of a batch minus itself is its live heap, which holds until the next one. */
    drop_sum(running);
    running->start_ns = running->end_ns;
    running->sum = new_sum(route);
    if (running->sum && route->kind == PROFILE_ALLOC &&
        (profile_sum_subtract(running->sum, pull->last, NULL) < 0 ||
         profile_sum_add(running->sum, pull->last, NULL) < 0))
        drop_sum(running);
    return 0;
}

int pull_now(struct pull *pull, const struct pull_route *route, struct blob *gzipped, struct error *error)
{
    pthread_mutex_lock(&pull->mutex);
    bool has_batch = pull->last != NULL;
    int result = !has_batch                        ? 0
                 : route->mode == PULL_LAST_WINDOW ? encode_batch(route, pull->last, gzipped, error)
                                                   : encode_running_sum(pull, route, gzipped, error);
    pthread_mutex_unlock(&pull->mutex);
    if (has_batch)
        return result;
    /* A difference would count the start of the first window twice. */
    if (route->mode == PULL_DELTA) {
        error_set(error, "the first window has not ended");
        return come_back_later(error);
    }
    struct batch *snapshot = profiler_snapshot(pull->profiler, error);
    result = snapshot ? encode_batch(route, snapshot, gzipped, error) : come_back_later(error);
    batch_release(snapshot);
    return result;
}

/* A request with ?seconds: a snapshot is subtracted at its start, the windows that end meanwhile are added, and then
 * a snapshot of the window that is open at its end. */
struct interval {
    struct pull *pull;
    struct inbox inbox;
    struct pollfd fds[3];
    struct profile_sum *sum;
    uint64_t next_seq; /* the first window that is not in the sum yet */
    uint64_t end_seq;
};

static bool swap_inbox(struct pull *pull, struct inbox *old, struct inbox *new)
{
    pthread_mutex_lock(&pull->mutex);
    size_t i = 0;
    while (i < MAX_INTERVALS && pull->inboxes[i] != old)
        i++;
    if (i < MAX_INTERVALS)
        pull->inboxes[i] = new;
    pthread_mutex_unlock(&pull->mutex);
    return i < MAX_INTERVALS;
}

static int refuse_gap(struct error *error)
{
    return error_set(error, "a window of that time did not become a batch");
}

static int empty_inbox(struct interval *interval, struct error *error)
{
    wakeup_clear(interval->inbox.wakeup_fd);
    pthread_mutex_lock(&interval->pull->mutex);
    struct inbox taken = interval->inbox;
    memset(&interval->inbox.batches, 0, sizeof(interval->inbox.batches));
    pthread_mutex_unlock(&interval->pull->mutex);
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
    struct clock *clock = &interval->pull->system.clock;
    while (interval->next_seq < interval->end_seq && clock->wait(clock, interval->fds, 3, deadline_ns) > 0) {
        if (interval->fds[1].revents || interval->fds[2].revents) {
            error_set(error, "the request was interrupted");
            return come_back_later(error);
        }
        if (empty_inbox(interval, error) < 0)
            return -1;
    }
    return 0;
}

static int finish_interval(struct interval *interval, uint64_t start_ns, struct blob *gzipped, struct error *error)
{
    struct clock *clock = &interval->pull->system.clock;
    /* There is none if profiling was disabled meanwhile; then the windows that have closed are all. */
    struct batch *last = profiler_snapshot(interval->pull->profiler, NULL);
    uint64_t end_ns = last ? last->end_ns : clock->wall_ns(clock);
    interval->end_seq = last ? last->seq : profiler_status(interval->pull->profiler).next_seq;
    int result = add_batches(interval, clock->now_ns(clock) + FINISHER_PATIENCE_NS, error);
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
    struct clock *clock = &interval->pull->system.clock;
    uint64_t deadline_ns = clock->now_ns(clock) + duration_ns;
    struct batch *first = profiler_snapshot(interval->pull->profiler, error);
    if (!first)
        return come_back_later(error);
    uint64_t start_ns = first->end_ns;
    interval->next_seq = first->seq;
    int result = first->profiles[route->kind].size ? profile_sum_subtract(interval->sum, first, error)
                                                   : refuse_absent_profile(route, error);
    batch_release(first);
    if (result < 0 || add_batches(interval, deadline_ns, error) < 0)
        return -1;
    return finish_interval(interval, start_ns, gzipped, error);
}

int pull_interval(struct pull *pull, const struct pull_route *route, uint64_t duration_ns,
                  const struct pollfd cancels[2], struct blob *gzipped, struct error *error)
{
    int wakeup_fd = wakeup_new(error);
    if (wakeup_fd < 0)
        return -1;
    struct interval interval = {.pull = pull,
                                .inbox.wakeup_fd = wakeup_fd,
                                .fds = {{wakeup_fd, POLLIN, 0}, cancels[0], cancels[1]},
                                .sum = new_sum(route),
                                .end_seq = UINT64_MAX};
    int result;
    if (!interval.sum) {
        result = error_no_memory(error);
    } else if (!swap_inbox(pull, NULL, &interval.inbox)) {
        error_set(error, "%d requests with ?seconds are already under way", MAX_INTERVALS);
        result = come_back_later(error);
    } else {
        result = run_interval(&interval, route, duration_ns, gzipped, error);
        swap_inbox(pull, &interval.inbox, NULL);
        interval.end_seq = 0;
        empty_inbox(&interval, NULL);
    }
    profile_sum_free(interval.sum);
    file_close(&wakeup_fd);
    return result;
}
