#include "inject/injector.h"

#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/thread.h"
#include "process/process_table.h"
#include "process/sampler_reach.h"

#define REVIEW_PAUSE_NS (500 * NS_PER_MS)
/* Most processes of a node end within moments, and are left alone. */
#define LEAST_AGE_NS NS_PER_S
#define INJECTION_NS (2 * NS_PER_S)
#define FIRST_REVIEW_NS NS_PER_S
#define FIRST_RETRY_NS (2 * NS_PER_S)
#define LONGEST_RETRY_NS (600 * NS_PER_S)
/* Each is a file of its own, and the engine probes a limited number of them. */
#define MAX_SAMPLERS 200

struct candidate {
    uint32_t pid;
    uint64_t start_ns;
    uint64_t due_ns;
    uint64_t pause_ns;
    enum refusal refusal;
    bool is_listed;
};

struct injector {
    struct injector_config config;
    pthread_t thread;
    int stop_fd;
    atomic_bool is_stopping;
    pthread_mutex_t mutex; /* one injection at a time; guards all below */
    struct hash_table candidates;
    size_t samplers;
};

static void set_gap(struct program *program, enum refusal refusal, bool is_there)
{
    const struct refusal_text *text = refusal_text(refusal);
    char reason[256];
    snprintf(reason, sizeof(reason), "allocations and the live heap: the sampler was not injected, since %s",
             text->cause);
    struct coverage_gap gap = {PROFILE_BIT(PROFILE_ALLOC), COVERAGE_NONE, reason,
                               text->remedy || !text->may_pass ? text->remedy : "Quartet will try again"};
    (is_there ? program_add_gap : program_remove_gap)(program, &gap);
}

/* These are told anyway, or are no loss. */
static bool needs_gap(enum refusal refusal)
{
    return refusal && refusal != REFUSAL_ENDED && refusal != REFUSAL_GO && refusal != REFUSAL_STATIC &&
           refusal != REFUSAL_OWN_ALLOCATOR && refusal != REFUSAL_NO_PROBES && refusal != REFUSAL_OWN;
}

static void note_result(struct injector *injector, struct program *program, struct candidate *candidate,
                        enum refusal refusal, const struct injection_report *report)
{
    struct process_identity *identity = program_identity(program);
    const char *comm = identity ? process_identity_label(identity, "comm") : NULL;
    comm = comm ? comm : "a process";
    if (!refusal && report->stops && (candidate->refusal || !candidate->due_ns))
        log_info(injector->config.log, "injected the allocation sampler into %s (%u)", comm, program->pid);
    else if (refusal && refusal != candidate->refusal && refusal != REFUSAL_ENDED)
        log_write(injector->config.log, program->is_named ? LOG_LEVEL_WARNING : LOG_LEVEL_DEBUG,
                  "cannot inject the allocation sampler into %s (%u): %s", comm, program->pid,
                  refusal_text(refusal)->cause);
    process_identity_release(identity);

    if (program->injection_is_refused)
        set_gap(program, candidate->refusal, false);
    program->injection_is_refused = needs_gap(refusal) && !sampler_is_active(program);
    if (program->injection_is_refused)
        set_gap(program, refusal, true);
    candidate->refusal = refusal;
    candidate->pause_ns = candidate->pause_ns ? MIN(2 * candidate->pause_ns, LONGEST_RETRY_NS) : FIRST_RETRY_NS;
    /* After a success, one more look finds a Python that was still starting. */
    bool is_over =
        refusal ? !refusal_text(refusal)->may_pass : !report->stops || candidate->pause_ns > 4 * FIRST_RETRY_NS;
    candidate->due_ns = is_over ? CLOCK_NEVER : clock_monotonic_ns() + candidate->pause_ns;
}

static enum injection_wish wish_of(const struct process_identity *identity)
{
    return identity && identity->placement ? identity->placement->injection_wish : INJECTION_UNASKED;
}

static enum refusal inject(struct injector *injector, struct program *program, struct candidate *candidate,
                           uint64_t deadline_ns, struct injection_report *report)
{
    *report = (struct injection_report){0};
    struct process_identity *identity = program_identity(program);
    bool has_sampler = program_alloc_state(program);
    enum refusal refusal;
    if (wish_of(identity) == INJECTION_UNWANTED)
        refusal = REFUSAL_OPTED_OUT;
    else if (!engine_sees_allocations(injector->config.engine))
        refusal = REFUSAL_NO_PROBES;
    else if (!has_sampler && injector->samplers >= MAX_SAMPLERS)
        refusal = REFUSAL_TOO_MANY;
    else
        refusal =
            injection_run(program, &(struct injection_settings){injector->config.interval_bytes, deadline_ns}, report);
    process_identity_release(identity);
    injector->samplers += !refusal && !has_sampler;
    note_result(injector, program, candidate, refusal, report);
    return refusal;
}

static struct candidate *candidate_of(struct injector *injector, const struct program *program)
{
    struct candidate *candidate = hash_table_insert(&injector->candidates, &program->pid, NULL);
    if (candidate && candidate->start_ns != program->start_ns)
        *candidate = (struct candidate){.pid = program->pid, .start_ns = program->start_ns};
    if (candidate)
        candidate->is_listed = true;
    return candidate;
}

static bool is_recorded(const struct program *program)
{
    return program && program->end_ns == PROGRAM_RUNNING && program->detail != DETAIL_NONE;
}

static bool is_wanted(const struct injector *injector, struct program *program)
{
    const struct injector_config *config = &injector->config;
    struct process_identity *identity = program_identity(program);
    struct module *executable = program_executable(program);
    bool is_wanted = identity && executable && program->pid != (uint32_t)getpid() &&
                     config->clock->now_ns(config->clock) >= program->start_ns + LEAST_AGE_NS &&
                     (wish_of(identity) == INJECTION_WANTED || config->is_chosen(config->context, identity));
    module_release(executable);
    process_identity_release(identity);
    return is_wanted;
}

static size_t count_samplers(const program_list *programs)
{
    struct hash_table files = HASH_SET_OF(struct file_key);
    for (size_t i = 0; i < programs->count; i++) {
        struct program *program = programs->items[i];
        pthread_mutex_lock(&program->mutex);
        if (program->alloc_state && program->end_ns == PROGRAM_RUNNING)
            hash_table_insert(&files, &program->sampler_file, NULL);
        pthread_mutex_unlock(&program->mutex);
    }
    size_t count = files.count;
    hash_table_clear(&files);
    return count;
}

static void forget_unlisted(struct injector *injector)
{
    for (size_t i = injector->candidates.count; i--;) {
        struct candidate *candidate = hash_table_at(&injector->candidates, i);
        if (candidate->is_listed)
            candidate->is_listed = false;
        else
            hash_table_remove(&injector->candidates, candidate);
    }
}

static void review(struct injector *injector, uint64_t deadline_ns)
{
    program_list programs = {0};
    if (!process_table_list(engine_processes(injector->config.engine), &programs))
        return;
    pthread_mutex_lock(&injector->mutex);
    injector->samplers = count_samplers(&programs);
    for (size_t i = 0; i < programs.count && !injector->is_stopping; i++) {
        struct program *program = programs.items[i];
        struct candidate *candidate = program->end_ns == PROGRAM_RUNNING ? candidate_of(injector, program) : NULL;
        uint64_t now_ns = clock_monotonic_ns();
        /* One that was asked for and refused is tried again, too. */
        if (!candidate || now_ns < candidate->due_ns || now_ns >= deadline_ns || !is_recorded(program) ||
            !(candidate->due_ns || is_wanted(injector, program)))
            continue;
        struct injection_report report;
        inject(injector, program, candidate, MIN(now_ns + INJECTION_NS, deadline_ns), &report);
        /* A request need not wait for a whole node. */
        pthread_mutex_unlock(&injector->mutex);
        usleep(NS_PER_MS / NS_PER_US);
        pthread_mutex_lock(&injector->mutex);
    }
    forget_unlisted(injector);
    pthread_mutex_unlock(&injector->mutex);
    program_list_clear(&programs);
}

static void *run(void *argument)
{
    struct injector *injector = argument;
    struct pollfd stop = {.fd = injector->stop_fd, .events = POLLIN};
    while (poll(&stop, 1, REVIEW_PAUSE_NS / NS_PER_MS) <= 0)
        review(injector, CLOCK_NEVER);
    return NULL;
}

static void release(struct injector *injector)
{
    hash_table_clear(&injector->candidates);
    file_close(&injector->stop_fd);
    pthread_mutex_destroy(&injector->mutex);
    free(injector);
}

struct injector *injector_new(const struct injector_config *config, struct error *error)
{
    struct injector *injector = malloc(sizeof(*injector));
    if (!injector) {
        error_no_memory(error);
        return NULL;
    }
    *injector = (struct injector){.config = *config,
                                  .stop_fd = wakeup_new(error),
                                  .mutex = PTHREAD_MUTEX_INITIALIZER,
                                  .candidates = HASH_TABLE_OF(struct candidate, pid)};
    if (injector->stop_fd >= 0) {
        review(injector, clock_monotonic_ns() + FIRST_REVIEW_NS);
        if (thread_start(&injector->thread, "quartet-inject", run, injector, error) == 0)
            return injector;
    }
    release(injector);
    return NULL;
}

void injector_free(struct injector *injector)
{
    if (!injector)
        return;
    injector->is_stopping = true;
    wakeup_signal(injector->stop_fd);
    pthread_join(injector->thread, NULL);
    release(injector);
}

int injector_request(struct injector *injector, pid_t pid, struct injection_report *report, struct error *error)
{
    engine_review(injector->config.engine);
    struct clock *clock = injector->config.clock;
    struct program *program =
        process_table_find(engine_processes(injector->config.engine), (uint32_t)pid, clock->now_ns(clock));
    pthread_mutex_lock(&injector->mutex);
    struct candidate *candidate = is_recorded(program) ? candidate_of(injector, program) : NULL;
    enum refusal refusal =
        candidate ? inject(injector, program, candidate, clock_monotonic_ns() + INJECTION_NS, report) : REFUSAL_NONE;
    pthread_mutex_unlock(&injector->mutex);
    program_release(program);
    if (!candidate)
        return error_set(error, "no such process is being recorded");
    const struct refusal_text *text = refusal_text(refusal);
    return refusal ? error_set(error, "%s%s%s", text->cause, text->remedy ? ". " : "", text->remedy ? text->remedy : "")
                   : 0;
}
