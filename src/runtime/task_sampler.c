/*
 * From readings to time
 *
 * A program's time is cut into turns. Each has one reading, at a random moment in it, and what that finds stands for
 * the whole turn. A turn's length is fixed before its reading, so it cannot depend on what is found, and the chance
 * of meeting a task is its share of the turn whatever rhythm the program has.
 *
 * A window's close scales each program's sums from the turns that were read to the time that it lived in the window.
 * That makes up for turns that cross the window's bounds, came late or failed, and gives a task that waited throughout
 * exactly the window's length.
 *
 * A reading runs without the mutex and fills a set of its own, so a close never waits for a target.
 */
#include "runtime/task_sampler.h"

#include <math.h>
#include <stdio.h>
#include <time.h>

#include "base/clock.h"
#include "base/hash_table.h"
#include "base/random.h"
#include "base/thread.h"
#include "runtime/task_budget.h"

#define READING_BYTES (512 * KIB)
#define READING_DEADLINE_NS (400 * NS_PER_MS)
/* A program without tasks is asked again after this part of its age. Powers of two let such programs share a wakeup. */
#define UNUSED_PAUSES_IN_A_LIFE 16
#define SHORTEST_UNUSED_PAUSE_NS (UINT64_C(1) << 24)
#define LONGEST_UNUSED_PAUSE_NS (UINT64_C(1) << 30)
#define UNUSED_SHARE 0.2 /* of the budget, for all of them */
/* A shorter life in a window can pass without a reading even where the budget is ample. */
#define NOTABLE_LIFE_NS (250 * NS_PER_MS)
#define LONGEST_WINDOW_NS (60 * NS_PER_S)

struct source {
    struct program *program; /* NULL once it has ended */
    struct runtime *runtime; /* the program's */
    const struct runtime_ops *ops;
    struct process_identity *identity; /* once it has ended */
    enum process_detail detail;        /* likewise */
    uint64_t added_ns;                 /* by clock_monotonic_ns */
    uint64_t start_ns;                 /* this and the rest are on the windows' scale */
    uint64_t end_ns;

    bool has_tasks;
    struct task_pace pace;
    uint64_t turn_ns; /* 0 before the first is planned */
    uint64_t turn_end_ns;
    uint64_t due_ns;

    /* Of the open window. */
    double read_ns;
    bool has_failed;
    bool has_rows;
};

struct task_row {
    struct task_row_key {
        struct source *source;
        struct sample_key stack; /* in `stacks` */
    } key;
    double ns[TASK_VALUES];
};

struct task_sampler {
    size_t max_bytes;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    pthread_t thread;
    bool has_thread;
    bool is_stopping;

    ARRAY_OF(struct source *) sources; /* only the thread ends and removes them */
    struct task_budget budget;
    uint64_t random_state;
    uint64_t clock_offset_ns; /* from clock_monotonic_ns to the windows' scale */

    bool is_open;
    struct window window;
    struct sample_set *stacks; /* NULL until a task is found */
    struct hash_table rows;
};

static const struct coverage_gap gap_no_turn = {
    PROFILE_BIT(PROFILE_OFFCPU), COVERAGE_PARTIAL,
    "the waits of its tasks, such as goroutines, in a window in which their budget did not reach it",
    "Raise --frequency or --period, or record it by itself: quartet record -p PID"};
static const struct coverage_gap gap_failed = {
    PROFILE_BIT(PROFILE_OFFCPU), COVERAGE_PARTIAL,
    "the waits of its tasks, such as goroutines, in a window in which their list could not be read", NULL};
static const struct coverage_gap gap_totals_only = {
    PROFILE_BIT(PROFILE_OFFCPU), COVERAGE_PARTIAL,
    "in processes with totals only, the waits of tasks such as goroutines",
    "Record such a process by itself: quartet record -p PID"};

struct task_sampler *task_sampler_new(size_t max_bytes)
{
    struct task_sampler *sampler = malloc(sizeof(*sampler));
    if (sampler)
        *sampler = (struct task_sampler){.max_bytes = max_bytes,
                                         .mutex = PTHREAD_MUTEX_INITIALIZER,
                                         .changed = PTHREAD_COND_INITIALIZER,
                                         .random_state = random_bits(),
                                         .rows = HASH_TABLE_OF(struct task_row, key)};
    return sampler;
}

static void free_source(struct source *source)
{
    program_release(source->program);
    process_identity_release(source->identity);
    free(source);
}

void task_sampler_free(struct task_sampler *sampler)
{
    if (!sampler)
        return;
    pthread_mutex_lock(&sampler->mutex);
    sampler->is_stopping = true;
    pthread_cond_signal(&sampler->changed);
    pthread_mutex_unlock(&sampler->mutex);
    if (sampler->has_thread)
        pthread_join(sampler->thread, NULL);
    for (size_t i = 0; i < sampler->sources.count; i++)
        free_source(sampler->sources.items[i]);
    array_clear(&sampler->sources);
    sample_set_free(sampler->stacks);
    hash_table_clear(&sampler->rows);
    pthread_cond_destroy(&sampler->changed);
    pthread_mutex_destroy(&sampler->mutex);
    free(sampler);
}

static uint64_t now_of(const struct task_sampler *sampler)
{
    return clock_monotonic_ns() + sampler->clock_offset_ns;
}

static uint64_t shortest_turn_ns(const struct task_sampler *sampler)
{
    return NS_PER_S / MAX(sampler->window.frequency_hz, 1);
}

static void plan_turn(struct task_sampler *sampler, struct source *source, uint64_t turn_ns)
{
    uint64_t now_ns = now_of(sampler), start_ns = MAX(source->turn_end_ns, now_ns);
    /* A reading that came late leaves a hole, and a busy machine is no time to lose sight of. */
    uint64_t hole_start_ns = source->turn_end_ns ? MAX(source->turn_end_ns, sampler->window.start_ns) : start_ns;
    source->turn_ns = turn_ns + start_ns - MIN(hole_start_ns, start_ns);
    source->turn_end_ns = start_ns + turn_ns;
    source->due_ns = start_ns + (uint64_t)(random_fraction(&sampler->random_state) * (double)turn_ns);
}

static void plan_pause(struct task_sampler *sampler, struct source *source, uint64_t at_least_ns)
{
    uint64_t wanted_ns = (clock_monotonic_ns() - source->added_ns) / UNUSED_PAUSES_IN_A_LIFE;
    uint64_t pause_ns = SHORTEST_UNUSED_PAUSE_NS, now_ns = now_of(sampler);
    while (pause_ns < at_least_ns || (pause_ns < wanted_ns && pause_ns < LONGEST_UNUSED_PAUSE_NS))
        pause_ns *= 2;
    source->turn_end_ns = source->due_ns = (now_ns / pause_ns + 1) * pause_ns;
    source->turn_ns = source->due_ns - now_ns;
}

/* An ended program is let go at once, since it holds files open. Its sums stay for the close. */
static void follow_programs(struct task_sampler *sampler)
{
    for (size_t i = sampler->sources.count; i--;) {
        struct source *source = sampler->sources.items[i];
        struct program *program = source->program;
        if (program && program->end_ns != PROGRAM_RUNNING) {
            source->identity = program_identity(program);
            source->detail = program->detail;
            source->end_ns = program->end_ns;
            source->program = NULL;
            program_release(program);
        }
        bool may_have_gap = sampler->is_open && source->has_tasks && source->detail == DETAIL_STACKS &&
                            source->end_ns > MAX(source->start_ns, sampler->window.start_ns) + NOTABLE_LIFE_NS &&
                            source->read_ns <= 0;
        if (!source->program && !source->has_rows && !may_have_gap) {
            free_source(source);
            sampler->sources.items[i] = sampler->sources.items[--sampler->sources.count];
        }
    }
}

static struct source *find_next(struct task_sampler *sampler)
{
    struct source *next = NULL;
    for (size_t i = 0; i < sampler->sources.count; i++) {
        struct source *source = sampler->sources.items[i];
        if (!source->program)
            continue;
        if (!source->turn_ns)
            plan_turn(sampler, source, shortest_turn_ns(sampler));
        next = !next || source->due_ns < next->due_ns ? source : next;
    }
    return next;
}

static double share_of(const struct task_sampler *sampler, const struct source *of)
{
    size_t alike = 0;
    for (size_t i = 0; i < sampler->sources.count; i++) {
        const struct source *source = sampler->sources.items[i];
        alike += source->program && source->program->detail == DETAIL_STACKS && source->has_tasks == of->has_tasks;
    }
    return (of->has_tasks ? 1 : UNUSED_SHARE) / (double)MAX(alike, 1);
}

static struct task_row *find_row(struct task_sampler *sampler, struct task_row_key key)
{
    struct task_row *row = hash_table_find(&sampler->rows, &key);
    if (!row && hash_table_bytes(&sampler->rows) > sampler->max_bytes / 2)
        key.stack = (struct sample_key){.stack = sample_set_add_marker(sampler->stacks, MARKER_OVERFLOW),
                                        .variant = key.stack.variant};
    return row ? row : hash_table_insert(&sampler->rows, &key, NULL);
}

/* False without memory. */
static bool add_found(struct task_sampler *sampler, struct source *source, const struct sample_set *found,
                      uint64_t turn_ns)
{
    for (size_t i = 0; i < sample_set_row_count(found); i++) {
        const struct sample_row *counts = sample_set_row(found, i);
        if (sample_row_is_empty(counts))
            continue;
        if (!sampler->stacks && !(sampler->stacks = sample_set_new(sampler->max_bytes / 2)))
            return false;
        struct task_row *row =
            find_row(sampler, (struct task_row_key){source, sample_set_import(sampler->stacks, found, counts->key)});
        if (!row)
            return false;
        for (size_t value = 0; value < TASK_VALUES; value++)
            row->ns[value] += (double)counts->values[value] / TASK_READING_ONE * (double)turn_ns;
        source->has_rows = true;
    }
    return true;
}

/* Lets go of the mutex meanwhile. */
static void read_source(struct task_sampler *sampler, struct source *source)
{
    struct task_reading reading = {.program = source->program,
                                   .quota = task_pace_quota(&source->pace),
                                   .deadline_ns = clock_monotonic_ns() + READING_DEADLINE_NS,
                                   .random_state = (uint64_t)(random_fraction(&sampler->random_state) * 0x1p63)};
    pthread_mutex_unlock(&sampler->mutex);
    reading.found = sample_set_new(READING_BYTES);
    enum task_verdict verdict = reading.found ? source->ops->read_tasks(source->runtime, &reading) : TASKS_FAILED;
    pthread_mutex_lock(&sampler->mutex);

    /* Tasks that are new began at some time in a long pause, which is not charged to them. */
    uint64_t turn_ns = source->has_tasks ? source->turn_ns : MIN(source->turn_ns, shortest_turn_ns(sampler));
    if (sampler->is_open) {
        bool is_read =
            verdict == TASKS_UNUSED || (verdict == TASKS_READ && add_found(sampler, source, reading.found, turn_ns));
        source->read_ns += is_read ? (double)source->turn_ns : 0;
        source->has_failed |= !is_read;
    }
    sample_set_free(reading.found);
    if (verdict != TASKS_FAILED && source->has_tasks != (verdict == TASKS_READ)) {
        source->has_tasks = verdict == TASKS_READ;
        source->pace = (struct task_pace){0};
    }
}

/* `cpu_ns` is the thread's time as far as it has been paid for. Waking up is part of a reading's cost. */
static void take_turn(struct task_sampler *sampler, struct source *source, uint64_t *cpu_ns)
{
    if (source->program->detail != DETAIL_STACKS) {
        plan_pause(sampler, source, 0);
        return;
    }
    read_source(sampler, source);
    double share = share_of(sampler, source);
    uint64_t cost_ns = clock_thread_cpu_ns() - *cpu_ns;
    *cpu_ns += cost_ns;
    task_budget_spend(&sampler->budget, cost_ns);
    uint64_t window_ns = MIN(sampler->window.end_ns - sampler->window.start_ns, LONGEST_WINDOW_NS);
    uint64_t turn_ns = task_pace_next_ns(&source->pace, &sampler->budget, cost_ns, share, window_ns);
    if (source->has_tasks)
        plan_turn(sampler, source, turn_ns);
    else
        plan_pause(sampler, source, turn_ns);
}

static void sleep_for(struct task_sampler *sampler, uint64_t pause_ns)
{
    uint64_t until_ns = clock_monotonic_ns() + MIN(pause_ns, LONGEST_UNUSED_PAUSE_NS);
    struct timespec deadline = {(time_t)(until_ns / NS_PER_S), (long)(until_ns % NS_PER_S)};
    if (sampler->sources.count)
        pthread_cond_clockwait(&sampler->changed, &sampler->mutex, CLOCK_MONOTONIC, &deadline);
    else
        pthread_cond_wait(&sampler->changed, &sampler->mutex);
}

static void *run(void *argument)
{
    /* If it ran only once the targets had gone idle, it would find too many of their tasks suspended. */
    thread_ask_for_short_slices();
    struct task_sampler *sampler = argument;
    uint64_t cpu_ns = clock_thread_cpu_ns();
    pthread_mutex_lock(&sampler->mutex);
    while (!sampler->is_stopping) {
        follow_programs(sampler);
        uint64_t now_ns = now_of(sampler), due_ns = CLOCK_NEVER;
        struct source *next = sampler->is_open && now_ns < sampler->window.end_ns ? find_next(sampler) : NULL;
        if (next) {
            task_budget_earn(&sampler->budget, sampler->window.frequency_hz, clock_monotonic_ns());
            due_ns = MAX(next->due_ns, now_ns + task_budget_debt_ns(&sampler->budget));
        }
        if (due_ns > now_ns) {
            sleep_for(sampler, due_ns - now_ns);
            continue;
        }
        /* All that are due, so that many programs do not cost a search each. */
        for (size_t i = 0; i < sampler->sources.count && !sampler->is_stopping && sampler->is_open; i++) {
            struct source *source = sampler->sources.items[i];
            if (source == next || (source->program && source->turn_ns && source->due_ns <= now_ns &&
                                   !source->has_tasks && !task_budget_debt_ns(&sampler->budget)))
                take_turn(sampler, source, &cpu_ns);
        }
    }
    pthread_mutex_unlock(&sampler->mutex);
    return NULL;
}

void task_sampler_add(struct task_sampler *sampler, struct program *program, struct runtime *runtime)
{
    struct source *source = malloc(sizeof(*source));
    pthread_mutex_lock(&sampler->mutex);
    struct error error;
    if (!sampler->has_thread)
        sampler->has_thread = thread_start(&sampler->thread, "quartet-tasks", run, sampler, &error) == 0;
    bool is_added = source && sampler->has_thread && array_push(&sampler->sources, source);
    if (is_added)
        *source = (struct source){.program = program_hold(program),
                                  .runtime = runtime,
                                  .ops = runtime->context->ops,
                                  .added_ns = clock_monotonic_ns(),
                                  .start_ns = program->start_ns,
                                  .end_ns = PROGRAM_RUNNING,
                                  .has_tasks = runtime->context->ops->always_has_tasks};
    pthread_cond_signal(&sampler->changed);
    pthread_mutex_unlock(&sampler->mutex);
    if (is_added)
        return;
    free(source);
    program_add_gap(program, &gap_failed);
}

static void forget_window(struct task_sampler *sampler)
{
    for (size_t i = 0; i < sampler->sources.count; i++) {
        struct source *source = sampler->sources.items[i];
        source->read_ns = 0;
        source->has_failed = source->has_rows = false;
    }
    sample_set_free(sampler->stacks);
    sampler->stacks = NULL;
    hash_table_clear(&sampler->rows);
    sampler->is_open = false;
}

void task_sampler_open(struct task_sampler *sampler, const struct window *window, uint64_t now_ns)
{
    pthread_mutex_lock(&sampler->mutex);
    /* The last window's close has failed. */
    if (sampler->is_open && sampler->window.start_ns != window->start_ns)
        forget_window(sampler);
    if (!sampler->is_open || sampler->window.end_ns != window->end_ns) {
        sampler->is_open = true;
        sampler->window = *window;
        sampler->clock_offset_ns = now_ns - clock_monotonic_ns();
        pthread_cond_signal(&sampler->changed);
    }
    pthread_mutex_unlock(&sampler->mutex);
}

static uint64_t life_in(const struct source *source, const struct window *window)
{
    return wait_overlap(source->start_ns, source->program ? source->program->end_ns : source->end_ns, window->start_ns,
                        window->end_ns);
}

static struct process_identity *identity_of(const struct source *source)
{
    return source->program    ? program_identity(source->program)
           : source->identity ? process_identity_hold(source->identity)
                              : NULL;
}

static void add_gap(const struct source *source, const struct window *window, struct coverage *coverage)
{
    enum process_detail detail = source->program ? source->program->detail : source->detail;
    if (!(source->has_tasks || source->has_failed) || source->read_ns > 0 || detail == DETAIL_NONE ||
        life_in(source, window) < NOTABLE_LIFE_NS)
        return;
    struct process_identity *identity = identity_of(source);
    /* On a node most processes have totals only, and would crowd out every other entry. */
    if (detail == DETAIL_TOTALS)
        coverage_add(coverage, NULL, &gap_totals_only);
    else
        coverage_add(coverage, identity, source->has_failed ? &gap_failed : &gap_no_turn);
    process_identity_release(identity);
}

static void add_row(const struct task_row *row, const struct window *window, struct sample_set *tasks)
{
    const struct source *source = row->key.source;
    struct sample_thread thread = {.process = identity_of(source)};
    snprintf(thread.name, sizeof(thread.name), "%s", source->ops->tasks_name);
    struct sample_key key = row->key.stack;
    key.thread = sample_set_add_thread(tasks, &thread);
    process_identity_release(thread.process);
    int64_t *values = sample_set_values(tasks, key);
    double scale = (double)life_in(source, window) / fmax(source->read_ns, 1);
    for (size_t value = 0; value < TASK_VALUES; value++)
        values[value] += llround(fmin(row->ns[value] * scale, 0x1p52));
}

bool task_sampler_close(struct task_sampler *sampler, const struct window *window, bool peek, struct sample_set *set)
{
    pthread_mutex_lock(&sampler->mutex);
    struct sample_set *tasks = sampler->stacks ? sample_set_copy(sampler->stacks) : NULL;
    bool is_whole = tasks || !sampler->stacks;
    if (tasks) {
        /* The room that the rows have had until now. */
        sample_set_allow(tasks, 2 * sampler->max_bytes);
        for (size_t i = 0; i < sampler->rows.count; i++)
            add_row(hash_table_at(&sampler->rows, i), window, tasks);
        sample_set_counters(set)->overflow += sample_set_counters(tasks)->overflow;
        sample_set_put_tasks(set, tasks);
    }
    for (size_t i = 0; i < sampler->sources.count; i++)
        add_gap(sampler->sources.items[i], window, sample_set_coverage(set));
    if (!peek)
        forget_window(sampler);
    pthread_mutex_unlock(&sampler->mutex);
    return is_whole;
}
