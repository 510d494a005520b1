#include "batch/finisher.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/thread.h"
#include "batch/lock_study.h"
#include "model/sample_pool.h"
#include "model/sample_set.h"

struct job {
    STAILQ_ENTRY(job) link;
    struct closed_window closed;
    size_t bytes;
    char engine_name[16];
};

struct finisher {
    struct finisher_config config;
    pthread_t thread;
    int progress_fd;
    pthread_mutex_t building;

    pthread_mutex_t mutex; /* guards all below */
    pthread_cond_t has_work;
    STAILQ_HEAD(, job) jobs;
    size_t queued_bytes;
    bool is_busy;
    bool is_quitting;
};

static struct job *take_oldest(struct finisher *finisher)
{
    struct job *job = STAILQ_FIRST(&finisher->jobs);
    if (job) {
        STAILQ_REMOVE_HEAD(&finisher->jobs, link);
        finisher->queued_bytes -= job->bytes;
    }
    return job;
}

static uint64_t cpu_samples_of(const struct closed_window *closed)
{
    struct sample_set *set = closed->sets[PROFILE_CPU];
    uint64_t samples = 0;
    for (size_t i = 0; set && i < sample_set_row_count(set); i++)
        samples += (uint64_t)sample_set_row(set, i)->values[0];
    return samples;
}

static void count_drop(struct finisher *finisher, uint64_t cpu_samples, const char *cause)
{
    counter_add(finisher->config.counters, cpu_samples_dropped, cpu_samples);
    counter_add(finisher->config.counters, windows_dropped, 1);
    log_error(finisher->config.log, "a window was dropped: %s", cause);
}

struct batch *finisher_build(struct finisher *finisher, struct closed_window *closed, const char *engine_name,
                             struct error *error)
{
    struct batch_settings settings = finisher->config.settings;
    settings.engine_name = engine_name;
    pthread_mutex_lock(&finisher->building);
    struct batch *batch = batch_build(closed, &settings, finisher->config.counters, error);
    pthread_mutex_unlock(&finisher->building);
    if (batch)
        batch->cpu_samples = cpu_samples_of(closed);
    closed_window_free_sets(closed);
    return batch;
}

static void finish(struct finisher *finisher, struct job *job)
{
    struct error error;
    uint64_t cpu_samples = cpu_samples_of(&job->closed);
    struct batch *batch = finisher_build(finisher, &job->closed, job->engine_name, &error);
    if (batch)
        finisher->config.finished(finisher->config.context, batch);
    else
        count_drop(finisher, cpu_samples, error.text);
    batch_release(batch);
    free(job);
}

static void *run(void *argument)
{
    struct finisher *finisher = argument;
    pthread_mutex_lock(&finisher->mutex);
    while (!finisher->is_quitting) {
        struct job *job = take_oldest(finisher);
        finisher->is_busy = job != NULL;
        wakeup_signal(finisher->progress_fd);
        if (!job) {
            pthread_cond_wait(&finisher->has_work, &finisher->mutex);
            continue;
        }
        pthread_mutex_unlock(&finisher->mutex);
        finish(finisher, job);
        pthread_mutex_lock(&finisher->mutex);
    }
    for (struct job *job; (job = take_oldest(finisher)); free(job))
        closed_window_free_sets(&job->closed);
    pthread_mutex_unlock(&finisher->mutex);
    finisher->config.ending(finisher->config.context);
    memory_release_freed();
    return NULL;
}

struct finisher *finisher_new(const struct finisher_config *config, struct error *error)
{
    struct finisher *finisher = malloc(sizeof(*finisher));
    if (!finisher) {
        error_no_memory(error);
        return NULL;
    }
    *finisher = (struct finisher){
        .config = *config,
        .progress_fd = wakeup_new(error),
        .building = PTHREAD_MUTEX_INITIALIZER,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .has_work = PTHREAD_COND_INITIALIZER,
    };
    STAILQ_INIT(&finisher->jobs);
    struct batch_settings *settings = &finisher->config.settings;
    settings->lock_study = lock_study_new(settings->lock_frames, settings->lock_frame_count);
    if (!settings->lock_study)
        error_no_memory(error);
    else if (finisher->progress_fd >= 0 && thread_start(&finisher->thread, "quartet-finish", run, finisher, error) == 0)
        return finisher;
    lock_study_free(settings->lock_study);
    file_close(&finisher->progress_fd);
    free(finisher);
    return NULL;
}

void finisher_free(struct finisher *finisher)
{
    if (!finisher)
        return;
    pthread_mutex_lock(&finisher->mutex);
    finisher->is_quitting = true;
    pthread_cond_signal(&finisher->has_work);
    pthread_mutex_unlock(&finisher->mutex);
    pthread_join(finisher->thread, NULL);
    lock_study_free(finisher->config.settings.lock_study);
    file_close(&finisher->progress_fd);
    pthread_cond_destroy(&finisher->has_work);
    pthread_mutex_destroy(&finisher->mutex);
    pthread_mutex_destroy(&finisher->building);
    free(finisher);
}

static void finisher_drop(struct finisher *finisher, struct closed_window *closed, const char *cause)
{
    count_drop(finisher, cpu_samples_of(closed), cause);
    closed_window_free_sets(closed);
}

void finisher_submit(struct finisher *finisher, struct closed_window *closed, const char *engine_name)
{
    struct job *job = closed->is_incomplete ? NULL : malloc(sizeof(*job));
    if (!job) {
        finisher_drop(finisher, closed, "out of memory");
        return;
    }
    *job = (struct job){.closed = *closed, .bytes = sizeof(*job)};
    snprintf(job->engine_name, sizeof(job->engine_name), "%s", engine_name);
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        if (!closed->sets[kind])
            continue;
        sample_set_trim(closed->sets[kind]);
        job->bytes += sample_set_own_bytes(closed->sets[kind]);
    }

    pthread_mutex_lock(&finisher->mutex);
    /* A window that is larger than the whole queue still gets in, alone. */
    for (struct job *oldest;
         finisher->queued_bytes + job->bytes > finisher->config.max_queue_bytes && (oldest = take_oldest(finisher));) {
        finisher_drop(finisher, &oldest->closed,
                      "windows end faster than their frames can be named; raise --period or --max-memory");
        free(oldest);
    }
    STAILQ_INSERT_TAIL(&finisher->jobs, job, link);
    finisher->queued_bytes += job->bytes;
    pthread_cond_signal(&finisher->has_work);
    pthread_mutex_unlock(&finisher->mutex);
}

static bool has_room(const struct finisher *finisher)
{
    return finisher->queued_bytes <= finisher->config.max_queue_bytes / 4;
}

static bool is_idle(const struct finisher *finisher)
{
    return !finisher->queued_bytes && !finisher->is_busy;
}

static bool wait_until(struct finisher *finisher, bool (*holds)(const struct finisher *), uint64_t deadline_ns,
                       int cancel_fd)
{
    struct clock *clock = finisher->config.clock;
    struct pollfd fds[] = {{.fd = finisher->progress_fd, .events = POLLIN}, {.fd = cancel_fd, .events = POLLIN}};
    for (;;) {
        wakeup_clear(finisher->progress_fd);
        pthread_mutex_lock(&finisher->mutex);
        bool is_done = holds(finisher);
        pthread_mutex_unlock(&finisher->mutex);
        if (is_done || clock->wait(clock, fds, ARRAY_LENGTH(fds), deadline_ns) <= 0 || fds[1].revents)
            return is_done;
    }
}

bool finisher_wait_for_room(struct finisher *finisher, uint64_t deadline_ns, int cancel_fd)
{
    return wait_until(finisher, has_room, deadline_ns, cancel_fd);
}

bool finisher_wait_until_idle(struct finisher *finisher, uint64_t deadline_ns, int cancel_fd)
{
    return wait_until(finisher, is_idle, deadline_ns, cancel_fd);
}
