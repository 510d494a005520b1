/* Threads for jobs that can take long. There is none until the first job, and another starts only once a job has
 * waited behind slow ones. Thread-safe. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The first member of a job, which stays its submitter's. */
struct worker_job {
    void (*run)(struct worker_job *job);
    struct worker_job *next;
    uint64_t submitted_ns;
};

#define WORKER_POOL_PATIENCE_NS (20 * NS_PER_MS)

struct worker_pool;

/* `job_done` may be NULL. A worker calls it, with the pool's lock, when there comes to be a job to take. */
struct worker_pool *worker_pool_new(const char *thread_name, void (*job_done)(void *context), void *context);
/* Accepts NULL. Waits for the jobs that have begun, and forgets the rest. */
void worker_pool_free(struct worker_pool *pool);

/* False if no thread can be started. */
bool worker_pool_submit(struct worker_pool *pool, struct worker_job *job);
/* A job that has run, or NULL. */
struct worker_job *worker_pool_take_done(struct worker_pool *pool);
/* Starts another thread if that is due. Returns whether jobs wait, and so whether to call again after the patience. */
bool worker_pool_grow(struct worker_pool *pool);
/* What its threads have used so far. */
uint64_t worker_pool_cpu_ns(struct worker_pool *pool);
/* Waits until every job has run, or for that long. */
void worker_pool_wait(struct worker_pool *pool, uint64_t longest_ns);
