#include "process/maps_reading.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "base/macros.h"
#include "base/spare_threads.h"

/* Without a new mapping; longer than a busy machine keeps a thread from its CPU. */
#define PATIENCE_NS NS_PER_S
#define LONGEST_NS (10 * NS_PER_S)

struct maps_reading {
    atomic_uint references; /* one is the thread's */
    uint32_t pid;
    struct process_access *access;
    struct resource *resource;
    size_t free_bytes;
    uint64_t start_ns;
    _Atomic uint64_t advanced_ns;
    pthread_mutex_t mutex;
    pthread_cond_t finished;
    _Atomic uint64_t finished_ns;
    struct maps_snapshot snapshot;
};

static void destroy(struct maps_reading *reading)
{
    const struct mapping_report *mappings = reading->snapshot.mappings.items;
    for (size_t i = reading->snapshot.mappings.count; i--;) {
        if (!i || mappings[i].path != mappings[i - 1].path)
            free((char *)mappings[i].path);
    }
    array_clear(&reading->snapshot.mappings);
    process_access_release(reading->access);
    resource_release(reading->resource);
    pthread_cond_destroy(&reading->finished);
    pthread_mutex_destroy(&reading->mutex);
    free(reading);
}

/* Neighbours share a path, as thousands of pieces of generated code may. */
static void keep(void *context, const struct mapping_report *report)
{
    struct maps_reading *reading = context;
    struct maps_snapshot *snapshot = &reading->snapshot;
    reading->advanced_ns = clock_monotonic_ns();
    size_t count = snapshot->mappings.count;
    const char *last_path = count ? snapshot->mappings.items[count - 1].path : NULL;
    bool is_shared = last_path && strcmp(last_path, report->path) == 0;
    size_t bytes = sizeof(*report) + (is_shared ? 0 : strlen(report->path) + 1);
    bool fits = bytes <= reading->free_bytes && array_reserve(&snapshot->mappings, count + 1);
    struct mapping_report kept = *report;
    kept.path = !fits ? NULL : is_shared ? last_path : strdup(report->path);
    if (!kept.path) {
        snapshot->is_cut = true;
        return;
    }
    reading->free_bytes -= bytes;
    snapshot->mappings.items[snapshot->mappings.count++] = kept;
}

static sem_t *run(void *argument)
{
    struct maps_reading *reading = argument;
    struct maps_snapshot *snapshot = &reading->snapshot;
    uint64_t start_cpu_ns = clock_thread_cpu_ns();
    if (reading->free_bytes) {
        snapshot->tid = proc_live_thread(reading->pid);
        proc_read_link(snapshot->tid, "exe", snapshot->executable_path, sizeof(snapshot->executable_path));
        resource_read_published_at(reading->resource, proc_find_published_context(snapshot->tid, keep, reading));
    } else {
        resource_read_published(reading->resource);
    }
    if (reading->access)
        title_read(reading->access, &snapshot->title);
    snapshot->cpu_ns = clock_thread_cpu_ns() - start_cpu_ns;
    pthread_mutex_lock(&reading->mutex);
    reading->finished_ns = clock_monotonic_ns();
    pthread_cond_broadcast(&reading->finished);
    pthread_mutex_unlock(&reading->mutex);
    maps_reading_release(reading);
    return NULL;
}

struct maps_reading *maps_reading_start(uint32_t pid, size_t max_bytes, struct process_access *access,
                                        struct resource *resource)
{
    struct maps_reading *reading = malloc(sizeof(*reading));
    if (!reading)
        return NULL;
    uint64_t now_ns = clock_monotonic_ns();
    *reading = (struct maps_reading){.references = 2,
                                     .pid = pid,
                                     .access = access ? process_access_hold(access) : NULL,
                                     .resource = resource_hold(resource),
                                     .free_bytes = max_bytes,
                                     .start_ns = now_ns,
                                     .advanced_ns = now_ns,
                                     .mutex = PTHREAD_MUTEX_INITIALIZER,
                                     .finished_ns = CLOCK_NEVER};
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&reading->finished, &attributes);
    pthread_condattr_destroy(&attributes);
    if (spare_threads_run("quartet-maps", run, reading) == 0)
        return reading;
    destroy(reading);
    return NULL;
}

struct maps_reading *maps_reading_hold(struct maps_reading *reading)
{
    reading->references++;
    return reading;
}

void maps_reading_release(struct maps_reading *reading)
{
    if (reading && !--reading->references)
        destroy(reading);
}

static uint64_t overdue_ns(const struct maps_reading *reading)
{
    return MIN(reading->advanced_ns + PATIENCE_NS, reading->start_ns + LONGEST_NS);
}

bool maps_reading_is_overdue(const struct maps_reading *reading)
{
    return reading->finished_ns == CLOCK_NEVER && clock_monotonic_ns() >= overdue_ns(reading);
}

void maps_reading_wait(struct maps_reading *reading, uint64_t deadline_ns)
{
    deadline_ns = MIN(deadline_ns, overdue_ns(reading));
    struct timespec deadline = {(time_t)(deadline_ns / NS_PER_S), (long)(deadline_ns % NS_PER_S)};
    pthread_mutex_lock(&reading->mutex);
    while (reading->finished_ns == CLOCK_NEVER &&
           pthread_cond_timedwait(&reading->finished, &reading->mutex, &deadline) == 0)
        ;
    pthread_mutex_unlock(&reading->mutex);
}

const struct maps_snapshot *maps_reading_result(const struct maps_reading *reading, uint64_t time_ns)
{
    return reading->finished_ns <= time_ns ? &reading->snapshot : NULL;
}
