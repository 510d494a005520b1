/* Findings on single events, which a total would hide: deadlocks, and long waits and runs. */
#include <string.h>

#include "report/analysis/finding_rules.h"

#define LONG_RUN_NS_TO_TELL 100e6
/* Shorter runs add to a long one of their function, or tell by coming again. */
#define LONG_RUN_NS_TO_COUNT 50e6
#define SHORTER_RUNS_TO_TELL 3
#define LONG_WAIT_NS_TO_TELL 500e6
#define LONG_PAUSE_NS_TO_TELL 200e6
/* A thread whose runs are all long, or that hardly stops, is busy rather than stalled. */
#define TIMES_THE_USUAL_RUN 5
#define BUSIEST_SHARE 0.8
#define STUCK_SHARE 0.99 /* of the recording */
#define MOST_STUCK_THREADS 256
#define POSSIBLE_HOLDER_LOAD 0.7

/* The stacks of events have no lines. */
static void find_line(const struct inquiry *inquiry, struct finding *finding, enum activity activity)
{
    struct work_filter filter = {working_time_program(&inquiry->work, finding->process), activity,
                                 .facets[FACET_FUNCTION] = finding->function};
    if (filter.program)
        finding_name_function(inquiry, finding, filter);
}

static uint32_t process_of(const struct inquiry *inquiry, uint32_t thread)
{
    return catalog_thread(inquiry->catalog, thread)->key.process;
}

/* A lock that records no owner hides its cycle. But if threads stay at two different locking calls, and nothing else in
 * the process is at work, then whoever holds those locks is one of them, or has left them locked. */
static void infer_deadlock(struct inquiry *inquiry, const struct program *program)
{
    const struct working_time *work = &inquiry->work;
    struct work_filter filter = {program, ACTIVITY_LOCK, .only_own = true};
    filter.facets[FACET_PROCESS] = working_time_top(work, &filter, FACET_PROCESS).key;
    double other_ns = program->ns[ACTIVITY_RUNNING] + program->ns[ACTIVITY_THROTTLED] + program->ns[ACTIVITY_SLEEP] +
                      program->ns[ACTIVITY_DEPENDENCY];
    if (load_of(inquiry, other_ns) >= POSSIBLE_HOLDER_LOAD)
        return;
    struct tally threads = working_time_split(work, &filter, FACET_THREAD);
    struct finding finding = {0};
    bool has_two_places = false;
    for (size_t i = 0; i < MIN(threads.rows.count, MOST_STUCK_THREADS); i++) {
        filter.facets[FACET_THREAD] = (uint32_t)tally_at(&threads, i)->key;
        struct work_top place = working_time_top(work, &filter, FACET_FRAME);
        if (load_of(inquiry, place.value) < STUCK_SHARE ||
            catalog_thread(inquiry->catalog, filter.facets[FACET_THREAD])->key.tid < 0)
            continue;
        if (!finding.frame) {
            finding = finding_begin(inquiry, FINDING_DEADLOCK, filter);
            finding.cost_ns = finding.count = 0;
        }
        has_two_places |= place.key != finding.frame;
        finding.cost_ns += place.value;
        finding.count++;
    }
    tally_clear(&threads);
    if (has_two_places)
        finding_add(inquiry, &finding);
}

void rules_for_deadlocks(struct inquiry *inquiry)
{
    const struct recording *recording = inquiry->recording;
    for (size_t i = 0; !recording->deadlocks.count && i < inquiry->work.programs.count; i++)
        infer_deadlock(inquiry, hash_table_at(&inquiry->work.programs, i));
    for (size_t i = 0; i < MIN(recording->deadlocks.count, MAX_FINDINGS); i++) {
        const struct deadlock *deadlock = &recording->deadlocks.items[i];
        const struct deadlocked_thread *first = &deadlock->threads.items[0];
        struct finding finding =
            finding_at_stack(inquiry, FINDING_DEADLOCK, process_of(inquiry, first->thread), first->stack);
        finding.deadlock = deadlock;
        finding.lock = first->lock;
        struct work_filter filter = {.program = working_time_program(&inquiry->work, finding.process),
                                     .activity = ACTIVITY_LOCK};
        for (size_t t = deadlock->threads.count; filter.program && t-- > 0;) {
            filter.facets[FACET_THREAD] = deadlock->threads.items[t].thread;
            finding.cost_ns += working_time_sum(&inquiry->work, &filter).value;
        }
        filter.facets[FACET_FUNCTION] = finding.function;
        if (filter.program)
            finding_name_function(inquiry, &finding, filter);
        finding_add(inquiry, &finding);
    }
}

static double cpu_ns_of(const struct stall *run)
{
    return (double)(run->cpu_ns ?: run->duration_ns);
}

static bool stands_out(const struct inquiry *inquiry, const struct stall *run)
{
    const struct report_thread *thread = catalog_thread(inquiry->catalog, run->thread);
    double runs = 1;
    for (int kind = 0; kind < WAIT_KIND_COUNT; kind++)
        runs += kind == WAIT_CPU ? 0 : thread->switches[kind];
    double cpu_ns = cpu_ns_of(run);
    return cpu_ns >= LONG_RUN_NS_TO_COUNT && cpu_ns >= TIMES_THE_USUAL_RUN * thread->running_ns / runs &&
           thread->running_ns + thread->wait_ns[WAIT_CPU] < BUSIEST_SHARE * recording_uncut_ns(inquiry->recording);
}

/* A sum of this kind has been found already. */
static bool is_told(const struct finding *known, const struct finding *stall)
{
    if (stall->kind == FINDING_GC)
        return known->kind == FINDING_GC;
    if (stall->wait == WAIT_CPU)
        return known->kind == FINDING_THROTTLED || known->kind == FINDING_STARVED;
    return known->wait == stall->wait && known->kind != FINDING_CPU && known->kind != FINDING_ALLOCATION &&
           (stall->wait != NO_WAIT || known->kind == FINDING_STALL) &&
           (known->function == stall->function || (stall->peer && known->peer == stall->peer));
}

/* Stalls come with the longest first. */
static void add_stall(struct inquiry *inquiry, size_t sum_count, const struct stall *stall, struct finding finding)
{
    double cost_ns = (double)(stall->duration_ns - stall->cut_ns);
    for (size_t i = 0; i < inquiry->found.count; i++) {
        struct finding *known = &inquiry->found.items[i];
        if (known->program != finding.program || !is_told(known, &finding))
            continue;
        known->longest = known->longest ?: stall;
        if (i >= sum_count) {
            known->share += known->share * cost_ns / known->cost_ns;
            known->share = MIN(known->share, 1);
            known->cost_ns += cost_ns;
            known->rank += cost_ns;
            known->count++;
        }
        return;
    }
    finding.longest = stall;
    finding.cost_ns = cost_ns;
    finding.count = 1;
    finding_add(inquiry, &finding);
}

static bool is_preempted(const struct catalog *catalog, uint32_t stack)
{
    for (size_t i = 0; i < catalog_stack_depth(catalog, stack); i++) {
        const struct frame_traits *traits = &catalog_frame(catalog, catalog_stack_frames(catalog, stack)[i])->traits;
        if (traits->origin == ORIGIN_RUNTIME)
            return traits->is_preempted;
    }
    return false;
}

static void add_run(struct inquiry *inquiry, size_t sum_count, const struct stall *run)
{
    struct finding finding = finding_at_stack(inquiry, FINDING_STALL, process_of(inquiry, run->thread), run->stack);
    if (!finding.is_own || !stands_out(inquiry, run) || !working_time_serves(&inquiry->work, run->thread, run->stack) ||
        is_preempted(inquiry->catalog, run->stack))
        return;
    find_line(inquiry, &finding, ACTIVITY_RUNNING);
    add_stall(inquiry, sum_count, run, finding);
}

/* Whether the function's waits of this kind are work, by the same signs as their sum. */
static bool find_wait_line(const struct inquiry *inquiry, struct finding *finding, uint32_t thread)
{
    struct work_filter filter = {working_time_program(&inquiry->work, finding->process),
                                 .facets = {[FACET_FUNCTION] = finding->function, [FACET_THREAD] = thread}};
    static const enum activity activities[WAIT_KIND_COUNT] = {
        [WAIT_CPU] = ACTIVITY_RUNNABLE,    [WAIT_LOCK] = ACTIVITY_LOCK,          [WAIT_CONDITION] = ACTIVITY_THREAD,
        [WAIT_DISK] = ACTIVITY_DEPENDENCY, [WAIT_NETWORK] = ACTIVITY_DEPENDENCY, [WAIT_POLL] = ACTIVITY_DEPENDENCY,
        [WAIT_TIMER] = ACTIVITY_SLEEP,     [WAIT_OTHER] = ACTIVITY_THREAD};
    filter.activity = activities[finding->wait];
    return filter.program && finding_name_function(inquiry, finding, filter);
}

static void add_wait(struct inquiry *inquiry, size_t sum_count, const struct stall *wait)
{
    const struct catalog *catalog = inquiry->catalog;
    bool is_pause = strcmp(catalog_text(catalog, wait->cause), CAUSE_GC) == 0;
    if ((double)wait->duration_ns < (is_pause ? LONG_PAUSE_NS_TO_TELL : LONG_WAIT_NS_TO_TELL))
        return;
    struct finding finding = finding_at_stack(inquiry, is_pause ? FINDING_GC : FINDING_STALL,
                                              process_of(inquiry, wait->thread), wait->stack);
    finding.wait = catalog_wait_kind(catalog_text(catalog, wait->wait));
    finding.peer = wait->peer;
    struct work_filter allocating = {working_time_program(&inquiry->work, finding.process), ACTIVITY_ALLOCATING,
                                     .facets[FACET_PROCESS] = finding.process};
    if (is_pause && allocating.program)
        finding_name_function(inquiry, &finding, allocating);
    if (is_pause || (finding.is_own && find_wait_line(inquiry, &finding, wait->thread)))
        add_stall(inquiry, sum_count, wait, finding);
}

static void drop_rare_shorter_runs(finding_list *found, size_t sum_count)
{
    size_t kept = sum_count;
    for (size_t i = sum_count; i < found->count; i++)
        if (cpu_ns_of(found->items[i].longest) >= LONG_RUN_NS_TO_TELL || found->items[i].count >= SHORTER_RUNS_TO_TELL)
            found->items[kept++] = found->items[i];
    found->count = kept;
}

void rules_for_stalls(struct inquiry *inquiry)
{
    const struct recording *recording = inquiry->recording;
    size_t sum_count = inquiry->found.count;
    for (size_t i = 0; i < recording->longest_runs.count; i++)
        add_run(inquiry, sum_count, &recording->longest_runs.items[i]);
    drop_rare_shorter_runs(&inquiry->found, sum_count);
    for (size_t i = 0; i < recording->longest_waits.count; i++)
        add_wait(inquiry, sum_count, &recording->longest_waits.items[i]);
}
