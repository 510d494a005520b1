#include "serve/pull.h"

#include <pthread.h>
#include <string.h>

#include "base/budget.h"
#include "serve/intervals.h"

/* Summing costs a decode in every window, so it stops when nobody asks any more. */
#define ABANDONED_NS (3600 * NS_PER_S)

struct running_sum {
    struct profile_sum *sum; /* NULL until a request */
    uint64_t start_ns;
    uint64_t end_ns;
    uint64_t asked_ns;
};

struct pull {
    struct profiler *profiler;
    struct log *log;
    struct system_clock system;
    size_t max_sum_bytes;
    struct intervals *intervals;

    pthread_mutex_t mutex;
    struct batch *last;
    struct running_sum sums[PULL_ROUTE_COUNT];
};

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
    pthread_mutex_unlock(&pull->mutex);
    intervals_offer(pull->intervals, batch);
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
    pull->intervals = intervals_new(profiler, error);
    if (pull->intervals && profiler_subscribe(profiler, take_batch, pull, error) == 0)
        return pull;
    intervals_free(pull->intervals);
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
    intervals_free(pull->intervals);
    batch_release(pull->last);
    pthread_mutex_destroy(&pull->mutex);
    free(pull);
}

static int encode_batch(const struct pull_route *route, const struct batch *batch, struct blob *gzipped,
                        struct error *error)
{
    const struct blob *own = &batch->profiles[route->kind];
    if (!own->size)
        return pull_route_refuse_absent(route, error);
    if (route->mode == PULL_LAST_WINDOW) {
        *gzipped = (struct blob){malloc(own->size), own->size};
        return gzipped->bytes && memcpy(gzipped->bytes, own->bytes, own->size) ? 0 : error_no_memory(error);
    }
    struct profile_sum *sum = pull_route_new_sum(route);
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
        running->sum = pull->last->profiles[route->kind].size ? pull_route_new_sum(route) : NULL;
        if (!running->sum || profile_sum_add(running->sum, pull->last, error) < 0) {
            drop_sum(running);
            return pull->last->profiles[route->kind].size ? error_no_memory(error)
                                                          : pull_route_refuse_absent(route, error);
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
    running->sum = pull_route_new_sum(route);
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
        return pull_come_back_later(error);
    }
    struct batch *snapshot = profiler_snapshot(pull->profiler, error);
    result = snapshot ? encode_batch(route, snapshot, gzipped, error) : pull_come_back_later(error);
    batch_release(snapshot);
    return result;
}

int pull_interval(struct pull *pull, const struct pull_route *route, uint64_t duration_ns,
                  const struct pollfd cancels[2], struct blob *gzipped, struct error *error)
{
    return intervals_run(pull->intervals, route, duration_ns, cancels, gzipped, error);
}
