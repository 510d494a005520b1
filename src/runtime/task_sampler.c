/*
 * From readings to time
 *
 * A program's time is cut into turns. Each has one reading, at a random moment in it, and what that finds stands for
 * the whole turn. A turn's length is fixed before its reading, so it cannot depend on what is found, and the chance
 * of meeting a task is its share of the turn whatever rhythm the program has.
 *
 * A reading runs without the mutex and fills a set of its own, so a close never waits for a target.
 */
#include "runtime/task_sampler.h"

#include <stdio.h>
#include <time.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/thread.h"
#include "runtime/task_budget.h"
#include "runtime/task_totals.h"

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
/* A reading stands for later windows for so long, or until so many in a row have failed. */
#define LONGEST_CARRY_NS (900 * NS_PER_S)
#define MOST_FAILURES 3
#define FIRST_PROMPT_PAUSE_NS (250 * NS_PER_MS)
#define MOST_PROMPT_DOUBLINGS 12

struct source {
    struct program *program; /* NULL once it has ended */
    struct runtime *runtime; /* the program's */
    struct runtime_context *context;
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
    uint64_t repaid_ns; /* it is not read before this */

    bool is_expected; /* to have tasks, by its stacks, and not read since */
    unsigned prompts; /* times that this has been so */
    uint64_t next_prompt_ns;

    struct task_account account;
    uint64_t last_read_ns;
    unsigned failures; /* since then */
    size_t kept_bytes; /* in the context's task_bytes */
    bool has_met_swap; /* in its latest reading */
    bool had_met_swap; /* in any that counts for the open window */
};

struct task_sampler {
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
    struct task_totals totals;
};

static const struct coverage_gap gap_no_turn = {
    PROFILE_BIT(PROFILE_OFFCPU), COVERAGE_PARTIAL,
    "the waits of its tasks, such as goroutines, in a window in which their budget did not reach it",
    "Raise --frequency or --period, or record it by itself: quartet record -p PID"};
static const struct coverage_gap gap_earlier = {
    PROFILE_BIT(PROFILE_OFFCPU), COVERAGE_PARTIAL,
    "how the waits of tasks, such as goroutines, have changed in processes that their budget last reached in an "
    "earlier "
    "window",
    "Raise --frequency, or record such a process by itself: quartet record -p PID"};
static const struct coverage_gap gap_awaited = {
    PROFILE_BIT(PROFILE_OFFCPU), COVERAGE_PARTIAL,
    "the waits of its tasks, such as asyncio's, which its stacks show but no reading has found yet",
    "Record for longer, or record it by itself: quartet record -p PID"};
static const struct coverage_gap gap_swapped = {
    PROFILE_BIT(PROFILE_OFFCPU), COVERAGE_PARTIAL,
    "the waits of its tasks whose memory is in swap, which Quartet does not bring back", NULL};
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
    if (!sampler)
        return NULL;
    *sampler = (struct task_sampler){
        .mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER, .random_state = random_bits()};
    task_totals_init(&sampler->totals, max_bytes);
    return sampler;
}

static void charge(struct source *source, size_t kept_bytes)
{
    source->context->task_bytes += kept_bytes - source->kept_bytes;
    source->kept_bytes = kept_bytes;
}

static void free_source(struct task_sampler *sampler, struct source *source)
{
    charge(source, 0);
    task_totals_forget_last(&sampler->totals, &source->account);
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
        free_source(sampler, sampler->sources.items[i]);
    array_clear(&sampler->sources);
    sample_set_free(task_totals_restart(&sampler->totals));
    pthread_cond_destroy(&sampler->changed);
    pthread_mutex_destroy(&sampler->mutex);
    free(sampler);
}

static uint64_t now_of(const struct task_sampler *sampler)
{
    return clock_monotonic_ns() + sampler->clock_offset_ns;
}

static uint64_t life_in(const struct source *source, const struct window *window)
{
    return wait_overlap(source->start_ns, source->program ? source->program->end_ns : source->end_ns, window->start_ns,
                        window->end_ns);
}

static uint64_t shortest_turn_ns(const struct task_sampler *sampler)
{
    return NS_PER_S / MAX(sampler->window.frequency_hz, 1);
}

static void plan_turn(struct task_sampler *sampler, struct source *source, uint64_t turn_ns)
{
    uint64_t free_ns = MAX(now_of(sampler), source->repaid_ns), start_ns = MAX(source->turn_end_ns, free_ns);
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

static bool may_have_tasks(const struct source *source)
{
    return source->has_tasks || source->is_expected;
}

/* A worker is first read before its loop has started, and among many its next turn may be minutes away. Where the
 * stacks keep showing tasks that no reading finds, they are believed ever more rarely. */
static void heed_stacks(struct task_sampler *sampler, struct source *source)
{
    uint64_t now_ns = now_of(sampler);
    if (may_have_tasks(source) || !source->turn_ns || now_ns < source->next_prompt_ns ||
        !atomic_exchange(&source->runtime->stacks_show_tasks, false))
        return;
    source->is_expected = true;
    source->next_prompt_ns = now_ns + (FIRST_PROMPT_PAUSE_NS << MIN(source->prompts, MOST_PROMPT_DOUBLINGS));
    source->prompts++;
    source->turn_end_ns = 0;
    plan_turn(sampler, source, shortest_turn_ns(sampler));
}

/* An ended program is let go at once, since it holds files open. Its sums stay for the close. Lets go of the mutex
 * meanwhile, since the program's destruction takes other locks. */
static void end_source(struct task_sampler *sampler, struct source *source)
{
    struct program *program = source->program;
    source->identity = program_identity(program);
    source->detail = program->detail;
    source->end_ns = program->end_ns;
    source->program = NULL;
    charge(source, 0);
    pthread_mutex_unlock(&sampler->mutex);
    program_release(program);
    pthread_mutex_lock(&sampler->mutex);
}

static bool is_needed_for_close(const struct task_sampler *sampler, const struct source *source)
{
    uint64_t life_ns = sampler->is_open ? life_in(source, &sampler->window) : 0;
    bool is_unread = source->is_expected || (source->has_tasks && source->account.read_ns <= 0);
    bool may_have_gap = is_unread && source->detail == DETAIL_STACKS && life_ns > NOTABLE_LIFE_NS;
    return source->account.has_rows || may_have_gap ||
           (source->account.last.count && (!sampler->is_open || life_ns > 0));
}

static void follow_programs(struct task_sampler *sampler)
{
    for (size_t i = sampler->sources.count; i--;) {
        struct source *source = sampler->sources.items[i];
        if (source->program && source->program->end_ns != PROGRAM_RUNNING)
            end_source(sampler, source);
        if (source->program) {
            heed_stacks(sampler, source);
        } else if (!is_needed_for_close(sampler, source)) {
            free_source(sampler, source);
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

static size_t count_alike(const struct task_sampler *sampler, const struct source *of)
{
    size_t alike = 0;
    for (size_t i = 0; i < sampler->sources.count; i++) {
        const struct source *source = sampler->sources.items[i];
        alike +=
            source->program && source->program->detail == DETAIL_STACKS && may_have_tasks(source) == may_have_tasks(of);
    }
    return MAX(alike, 1);
}

static size_t room_for(const struct source *source)
{
    size_t max_bytes = source->context->max_cache_bytes;
    return max_bytes - MIN(source->context->task_bytes - source->kept_bytes, max_bytes);
}

/* False unless the reading counts. */
static bool add_reading(struct task_sampler *sampler, struct source *source, enum task_verdict verdict,
                        const struct task_reading *reading)
{
    if (verdict == TASKS_UNUSED) {
        source->account.read_ns += (double)source->turn_ns;
        task_totals_forget_last(&sampler->totals, &source->account);
        return true;
    }
    /* Tasks that are new began at some time in a long pause, which is not charged to them. */
    bool are_new = !source->has_tasks && source->last_read_ns && !source->failures && !source->is_expected;
    uint64_t turn_ns = are_new ? MIN(source->turn_ns, shortest_turn_ns(sampler)) : source->turn_ns;
    return verdict == TASKS_READ &&
           task_totals_add(&sampler->totals, &source->account, reading->found, turn_ns, source->turn_ns);
}

static void note_outcome(struct task_sampler *sampler, struct source *source, enum task_verdict verdict)
{
    bool is_read = verdict != TASKS_FAILED;
    source->failures = is_read ? 0 : source->failures + 1;
    if (source->failures >= MOST_FAILURES)
        task_totals_forget_last(&sampler->totals, &source->account);
    if (!is_read)
        return;
    source->last_read_ns = now_of(sampler);
    source->is_expected = false;
    if (source->has_tasks != (verdict == TASKS_READ)) {
        source->has_tasks = verdict == TASKS_READ;
        source->pace = (struct task_pace){0};
        source->prompts = 0;
    }
}

/* Lets go of the mutex meanwhile. Returns the CPU time that has been paid for. */
static uint64_t read_source(struct task_sampler *sampler, struct source *source)
{
    struct task_reading reading = {.program = source->program,
                                   .quota = task_pace_quota(&source->pace),
                                   .deadline_ns = clock_monotonic_ns() + READING_DEADLINE_NS,
                                   .random_state = (uint64_t)(random_fraction(&sampler->random_state) * 0x1p63),
                                   .census_allowance_ns = task_budget_census_ns(&sampler->budget),
                                   .room_bytes = room_for(source),
                                   .kept_bytes = source->kept_bytes};
    pthread_mutex_unlock(&sampler->mutex);
    process_access_limit_faults(reading.deadline_ns);
    reading.found = sample_set_new(READING_BYTES);
    enum task_verdict verdict =
        reading.found ? source->context->ops->read_tasks(source->runtime, &reading) : TASKS_FAILED;
    /* Its last reads were refused, and may have passed for the ends of lists. */
    if (task_reading_is_overdue(&reading))
        verdict = TASKS_FAILED;
    pthread_mutex_lock(&sampler->mutex);

    charge(source, reading.kept_bytes);
    task_budget_spend_on_census(&sampler->budget, reading.census_cost_ns);
    /* The next reading finishes the census, and this one would only add noise. */
    if (reading.is_census_cut_short && task_budget_census_ns(&sampler->budget))
        source->is_expected = !source->has_tasks;
    else
        note_outcome(sampler, source, add_reading(sampler, source, verdict, &reading) ? verdict : TASKS_FAILED);
    sample_set_free(reading.found);
    /* A page that the kernel is moving looks like one in swap, but not twice in a row. */
    source->had_met_swap |= reading.has_met_swap && source->has_met_swap;
    source->has_met_swap = reading.has_met_swap;
    return reading.census_cost_ns;
}

/* `cpu_ns` is the thread's time as far as it has been paid for. Waking up is part of a reading's cost. */
static void take_turn(struct task_sampler *sampler, struct source *source, uint64_t *cpu_ns)
{
    if (source->program->detail != DETAIL_STACKS) {
        task_totals_forget_last(&sampler->totals, &source->account);
        plan_pause(sampler, source, 0);
        return;
    }
    *cpu_ns += read_source(sampler, source);
    size_t alike = count_alike(sampler, source);
    double share = (may_have_tasks(source) ? 1 : UNUSED_SHARE) / (double)alike;
    uint64_t cost_ns = clock_thread_cpu_ns() - *cpu_ns;
    *cpu_ns += cost_ns;
    uint64_t repaying_ns = task_budget_spend(&sampler->budget, cost_ns, alike);
    source->repaid_ns = now_of(sampler) + repaying_ns;
    uint64_t window_ns = MIN(sampler->window.end_ns - sampler->window.start_ns, LONGEST_WINDOW_NS);
    uint64_t turn_ns = task_pace_next_ns(&source->pace, &sampler->budget, cost_ns, share, window_ns);
    if (may_have_tasks(source))
        plan_turn(sampler, source, turn_ns);
    else
        plan_pause(sampler, source, turn_ns + repaying_ns);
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
                                  .context = runtime->context,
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

static void forget_window(struct task_sampler *sampler, uint64_t end_ns)
{
    struct sample_set *stacks = task_totals_restart(&sampler->totals);
    for (size_t i = 0; i < sampler->sources.count; i++) {
        struct source *source = sampler->sources.items[i];
        if (!source->program || source->program->detail != DETAIL_STACKS ||
            end_ns > source->last_read_ns + LONGEST_CARRY_NS)
            task_totals_forget_last(&sampler->totals, &source->account);
        task_totals_carry_over(&sampler->totals, &source->account, stacks);
        source->had_met_swap &= source->has_met_swap;
    }
    sample_set_free(stacks);
    sampler->is_open = false;
}

void task_sampler_open(struct task_sampler *sampler, const struct window *window, uint64_t now_ns)
{
    pthread_mutex_lock(&sampler->mutex);
    /* The last window's close has failed. */
    if (sampler->is_open && sampler->window.start_ns != window->start_ns)
        forget_window(sampler, window->start_ns);
    if (!sampler->is_open || sampler->window.end_ns != window->end_ns) {
        sampler->is_open = true;
        sampler->window = *window;
        sampler->clock_offset_ns = now_ns - clock_monotonic_ns();
        pthread_cond_signal(&sampler->changed);
    }
    pthread_mutex_unlock(&sampler->mutex);
}

static struct process_identity *identity_of(const struct source *source)
{
    return source->program    ? program_identity(source->program)
           : source->identity ? process_identity_hold(source->identity)
                              : NULL;
}

static void add_gap_of(const struct source *source, const struct coverage_gap *gap, struct coverage *coverage)
{
    struct process_identity *identity = identity_of(source);
    coverage_add(coverage, identity, gap);
    process_identity_release(identity);
}

/* The stacks that show tasks are often first read as their window closes. */
static bool is_awaited(const struct source *source)
{
    return source->is_expected ||
           (source->program && !source->has_tasks && !source->prompts && source->runtime->stacks_show_tasks);
}

static void add_gaps(const struct source *source, const struct window *window, struct coverage *coverage)
{
    enum process_detail detail = source->program ? source->program->detail : source->detail;
    if (detail == DETAIL_NONE || life_in(source, window) < NOTABLE_LIFE_NS)
        return;
    if (source->had_met_swap && detail == DETAIL_STACKS)
        add_gap_of(source, &gap_swapped, coverage);
    bool is_unread = (source->has_tasks || source->failures) && source->account.read_ns <= 0;
    if (!is_unread && !is_awaited(source))
        return;
    /* On a node these two are true of most processes, which would crowd out every other entry. */
    if (detail == DETAIL_TOTALS)
        coverage_add(coverage, NULL, &gap_totals_only);
    else if (source->account.has_last && !source->failures)
        coverage_add(coverage, NULL, &gap_earlier);
    else
        add_gap_of(source, source->failures ? &gap_failed : source->has_tasks ? &gap_no_turn : &gap_awaited, coverage);
}

static void settle(struct source *source, const struct window *window, struct sample_set *tasks)
{
    if (!source->account.has_rows && !source->account.last.count)
        return;
    struct sample_thread thread = {.process = identity_of(source)};
    snprintf(thread.name, sizeof(thread.name), "%s", source->context->ops->tasks_name);
    task_totals_settle(&source->account, life_in(source, window), sample_set_add_thread(tasks, &thread), tasks);
    process_identity_release(thread.process);
}

bool task_sampler_close(struct task_sampler *sampler, const struct window *window, bool peek, struct sample_set *set)
{
    pthread_mutex_lock(&sampler->mutex);
    struct sample_set *tasks = sampler->totals.stacks ? sample_set_copy(sampler->totals.stacks) : NULL;
    bool is_whole = tasks || !sampler->totals.stacks;
    if (tasks) {
        /* The room that the rows have had until now. */
        sample_set_allow(tasks, 2 * sampler->totals.max_bytes);
        for (size_t i = 0; i < sampler->sources.count; i++)
            settle(sampler->sources.items[i], window, tasks);
        task_totals_write(&sampler->totals, tasks);
        sample_set_counters(set)->overflow += sample_set_counters(tasks)->overflow;
        sample_set_counters(set)->contexts_dropped += sample_set_counters(tasks)->contexts_dropped;
        sample_set_put_tasks(set, tasks);
    }
    for (size_t i = 0; i < sampler->sources.count; i++)
        add_gaps(sampler->sources.items[i], window, sample_set_coverage(set));
    if (!peek)
        forget_window(sampler, window->end_ns);
    pthread_mutex_unlock(&sampler->mutex);
    return is_whole;
}
