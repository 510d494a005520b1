#include "runtime/file_analysis.h"

#include "base/clock.h"
#include "elf/parser.h"
#include "runtime/frame_gaps.h"
#include "runtime/worker_pool.h"

/* Less than a collector waits for the tracker. */
#define LONGEST_WAIT_NS (400 * NS_PER_MS)
/* The workers may all be taken then, and each further file would cost the whole wait. */
#define MANY_LATE 2

struct file_job {
    struct worker_job base;
    struct runtime_context *contexts;
    struct module *module;    /* held */
    struct attachment *found; /* until the module takes it over */
    bool lacks_answers;       /* of the parser, so the file is shown again */
    pthread_mutex_t mutex;
    pthread_cond_t ended;
    bool has_ended;
};

struct file_analysis {
    struct runtime_context *contexts;
    struct worker_pool *workers;
    ARRAY_OF(struct file_job *) jobs; /* that the workers have not given back */
};

struct file_analysis *file_analysis_new(struct runtime_context *contexts)
{
    struct file_analysis *analysis = malloc(sizeof(*analysis));
    if (!analysis)
        return NULL;
    *analysis = (struct file_analysis){contexts, .workers = worker_pool_new("quartet-analyse", NULL, NULL)};
    if (analysis->workers)
        return analysis;
    free(analysis);
    return NULL;
}

static void free_job(struct file_job *job)
{
    attachment_free(job->found);
    module_release(job->module);
    pthread_cond_destroy(&job->ended);
    pthread_mutex_destroy(&job->mutex);
    free(job);
}

void file_analysis_free(struct file_analysis *analysis)
{
    if (!analysis)
        return;
    worker_pool_free(analysis->workers);
    for (size_t i = 0; i < analysis->jobs.count; i++)
        free_job(analysis->jobs.items[i]);
    array_clear(&analysis->jobs);
    free(analysis);
}

static void run(struct worker_job *base)
{
    struct file_job *job = (struct file_job *)base;
    unsigned unanswered = parser_unanswered(job->module->file);
    for (uint32_t id = 1; !job->found && id < RUNTIME_ID_COUNT; id++) {
        struct runtime_context *context = &job->contexts[id];
        struct runtime_module *found = context->ops->analyse ? context->ops->analyse(context, job->module) : NULL;
        if (found) {
            found->context = context;
            job->found = &found->attachment;
        }
    }
    if (!job->found)
        job->found = (struct attachment *)frame_gaps_analyse(job->module);
    module_search_for_allocator(job->module);
    job->lacks_answers = parser_unanswered(job->module->file) != unanswered;
    pthread_mutex_lock(&job->mutex);
    job->has_ended = true;
    pthread_cond_signal(&job->ended);
    pthread_mutex_unlock(&job->mutex);
}

static void take_answer(struct file_job *job)
{
    if (job->module->analysed || job->lacks_answers)
        return;
    job->module->runtime = job->found;
    job->module->analysed = true;
    job->found = NULL;
}

void file_analysis_advance(struct file_analysis *analysis)
{
    for (struct worker_job *done; (done = worker_pool_take_done(analysis->workers));) {
        size_t index = 0;
        while (&analysis->jobs.items[index]->base != done)
            index++;
        take_answer(analysis->jobs.items[index]);
        free_job(analysis->jobs.items[index]);
        analysis->jobs.items[index] = analysis->jobs.items[--analysis->jobs.count];
    }
    worker_pool_grow(analysis->workers);
}

static struct file_job *submit(struct file_analysis *analysis, struct module *module)
{
    struct file_job *job = array_reserve(&analysis->jobs, analysis->jobs.count + 1) ? malloc(sizeof(*job)) : NULL;
    if (!job)
        return NULL;
    *job = (struct file_job){.base.run = run,
                             .contexts = analysis->contexts,
                             .module = module_hold(module),
                             .mutex = PTHREAD_MUTEX_INITIALIZER,
                             .ended = PTHREAD_COND_INITIALIZER};
    if (worker_pool_submit(analysis->workers, &job->base))
        return analysis->jobs.items[analysis->jobs.count++] = job;
    free_job(job);
    return NULL;
}

static bool ends_within(struct file_job *job, uint64_t wait_ns)
{
    uint64_t end_ns = clock_monotonic_ns() + wait_ns;
    struct timespec deadline = {(time_t)(end_ns / NS_PER_S), (long)(end_ns % NS_PER_S)};
    pthread_mutex_lock(&job->mutex);
    while (!job->has_ended && pthread_cond_clockwait(&job->ended, &job->mutex, CLOCK_MONOTONIC, &deadline) == 0)
        continue;
    bool has_ended = job->has_ended;
    pthread_mutex_unlock(&job->mutex);
    return has_ended;
}

bool file_analysis_ask(struct file_analysis *analysis, struct module *module)
{
    if (module->analysed || !module->file)
        return true;
    file_analysis_advance(analysis);
    size_t late_count = 0;
    for (size_t i = 0; i < analysis->jobs.count; i++) {
        if (analysis->jobs.items[i]->module == module)
            return false;
        late_count += !analysis->jobs.items[i]->module->analysed;
    }
    struct file_job *job = module->analysed ? NULL : submit(analysis, module);
    if (!job || late_count >= MANY_LATE)
        return module->analysed;
    bool has_ended = ends_within(job, WORKER_POOL_PATIENCE_NS);
    if (!has_ended)
        worker_pool_grow(analysis->workers);
    if (has_ended || ends_within(job, LONGEST_WAIT_NS))
        take_answer(job);
    return module->analysed;
}
