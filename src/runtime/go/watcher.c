/*
 * When a program is read
 *
 * The pause between two readings is a fixed part of the time for which the program has been known, so an exit loses
 * about that part of its life. The thread pays for its CPU time from a credit that grows slowly. Most of the credit is
 * kept for programs that have just started, since those are the ones that tend to end.
 *
 * A program with very long lists is also read just before each window's end, in place of the collectors' own reading
 * after it, for which every other process's samples would wait.
 */
#include "runtime/go/watcher.h"

#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "runtime/go/gaps.h"

#define SHORTEST_PAUSE_NS (2 * NS_PER_MS)
#define LONGEST_PAUSE_NS NS_PER_S
#define PAUSES_IN_A_LIFE 256
#define PAUSES_WITHOUT_RECORDS 4 /* it may yet turn a profile on */
#define PAUSE_PER_COST 20
#define YOUNG_NS (60 * NS_PER_S)
#define MAX_CREDIT_NS ((int64_t)(200 * NS_PER_MS))
#define TIME_PER_CREDIT 1000
/* Of programs that have ended and wait for a window. None comes during a pause, or with both profiles off. */
#define MAX_ENDED 512
#define LONGEST_WAIT_NS (3600 * NS_PER_S)

struct entry {
    struct go_process *process;
    const struct runtime *runtime; /* only to find the entry by */
    bool was_seen_to_start;
    uint64_t known_since_ns;
    uint64_t due_ns;
    uint64_t ahead_ns; /* when to read it for the open window, or 0 */
    uint64_t ended_ns; /* 0 while it runs */
};

struct go_watcher {
    struct go_budget budget;
    pthread_mutex_t mutex; /* never held while a program is read */
    pthread_cond_t changed;
    ARRAY_OF(struct entry) entries; /* the oldest first; only the thread removes any */
    uint64_t forgotten_end_ns;      /* of the last to end, among those that went unreported */
    bool has_thread;
    bool is_stopping;
    pthread_t thread;
};

struct go_watcher *go_watcher_new(size_t max_bytes)
{
    struct go_watcher *watcher = malloc(sizeof(*watcher));
    if (watcher)
        *watcher = (struct go_watcher){
            .budget.max_bytes = max_bytes, .mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    return watcher;
}

void go_watcher_free(struct go_watcher *watcher)
{
    pthread_mutex_lock(&watcher->mutex);
    watcher->is_stopping = true;
    pthread_cond_signal(&watcher->changed);
    pthread_mutex_unlock(&watcher->mutex);
    if (watcher->has_thread)
        pthread_join(watcher->thread, NULL);
    for (size_t i = 0; i < watcher->entries.count; i++)
        go_process_release(watcher->entries.items[i].process);
    array_clear(&watcher->entries);
    pthread_cond_destroy(&watcher->changed);
    pthread_mutex_destroy(&watcher->mutex);
    free(watcher);
}

static int64_t own_cpu_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * (int64_t)NS_PER_S + time.tv_nsec;
}

static void remove_ended(struct go_watcher *watcher, uint64_t now_ns)
{
    size_t ended_count = 0, kept = 0;
    for (size_t i = 0; i < watcher->entries.count; i++)
        ended_count += watcher->entries.items[i].ended_ns > 0;
    for (size_t i = 0; i < watcher->entries.count; i++) {
        struct entry entry = watcher->entries.items[i];
        bool is_given_up = entry.ended_ns && (ended_count > MAX_ENDED || now_ns - entry.ended_ns > LONGEST_WAIT_NS);
        enum go_process_state state = go_process_check(entry.process);
        if (state == GO_PROCESS_REPORTED || is_given_up) {
            ended_count -= entry.ended_ns > 0;
            if (state != GO_PROCESS_REPORTED)
                watcher->forgotten_end_ns = MAX(watcher->forgotten_end_ns, entry.ended_ns);
            go_process_release(entry.process);
            continue;
        }
        if (state == GO_PROCESS_ENDED && !entry.ended_ns)
            entry.ended_ns = now_ns;
        watcher->entries.items[kept++] = entry;
    }
    watcher->entries.count = kept;
}

struct credit {
    int64_t left_ns;
    uint64_t updated_ns;
    int64_t cpu_ns;
};

/* Returns the CPU time that has been spent since the last call. */
static uint64_t update_credit(struct credit *credit)
{
    uint64_t now_ns = clock_monotonic_ns();
    int64_t spent_ns = own_cpu_ns() - credit->cpu_ns;
    int64_t earned_ns = (int64_t)((now_ns - credit->updated_ns) / TIME_PER_CREDIT);
    *credit =
        (struct credit){MIN(credit->left_ns + earned_ns, MAX_CREDIT_NS) - spent_ns, now_ns, credit->cpu_ns + spent_ns};
    return (uint64_t)spent_ns;
}

/* Reads those that are due, the youngest first. Returns when the next is. */
static uint64_t read_due(struct go_watcher *watcher, struct credit *credit)
{
    update_credit(credit);
    uint64_t next_ns = UINT64_MAX;
    for (size_t i = watcher->entries.count; i-- && !watcher->is_stopping;) {
        struct entry entry = watcher->entries.items[i];
        uint64_t age_ns = credit->updated_ns - MIN(entry.known_since_ns, credit->updated_ns);
        bool is_young = entry.was_seen_to_start && age_ns < YOUNG_NS;
        if (entry.ended_ns || credit->left_ns <= (is_young ? 0 : MAX_CREDIT_NS / 4 * 3))
            continue;
        if (entry.due_ns <= credit->updated_ns) {
            pthread_mutex_unlock(&watcher->mutex);
            uint64_t pauses = go_process_read(entry.process) ? PAUSES_IN_A_LIFE : PAUSES_WITHOUT_RECORDS;
            pthread_mutex_lock(&watcher->mutex);
            uint64_t pause_ns = MIN(MAX(age_ns / pauses, SHORTEST_PAUSE_NS), LONGEST_PAUSE_NS);
            uint64_t cost_ns = update_credit(credit);
            /* A huge list would use up the others' credit for minutes, so it pays with a pause of its own. */
            uint64_t own_ns = cost_ns - MIN(cost_ns, (uint64_t)MAX_CREDIT_NS / 4);
            credit->left_ns += (int64_t)own_ns;
            watcher->entries.items[i].due_ns =
                credit->updated_ns + MAX(pause_ns, cost_ns * PAUSE_PER_COST) + own_ns * TIME_PER_CREDIT;
        }
        next_ns = MIN(next_ns, watcher->entries.items[i].due_ns);
    }
    return next_ns;
}

/* It takes no credit, since a collector would otherwise do the same. Returns when the next is due. */
static uint64_t read_ahead(struct go_watcher *watcher, struct credit *credit)
{
    uint64_t next_ns = UINT64_MAX;
    for (size_t i = 0; i < watcher->entries.count && !watcher->is_stopping; i++) {
        struct entry entry = watcher->entries.items[i];
        if (!entry.ahead_ns)
            continue;
        if (entry.ahead_ns > clock_monotonic_ns()) {
            next_ns = MIN(next_ns, entry.ahead_ns);
            continue;
        }
        watcher->entries.items[i].ahead_ns = 0;
        pthread_mutex_unlock(&watcher->mutex);
        int64_t before_ns = own_cpu_ns();
        go_process_read(entry.process);
        credit->cpu_ns += own_cpu_ns() - before_ns;
        pthread_mutex_lock(&watcher->mutex);
    }
    return next_ns;
}

static void *run(void *argument)
{
    struct go_watcher *watcher = argument;
    struct credit credit = {MAX_CREDIT_NS, clock_monotonic_ns(), own_cpu_ns()};
    uint64_t tidy_ns = 0;
    pthread_mutex_lock(&watcher->mutex);
    while (!watcher->is_stopping) {
        uint64_t now_ns = clock_monotonic_ns();
        if (now_ns >= tidy_ns) {
            remove_ended(watcher, now_ns);
            tidy_ns = now_ns + LONGEST_PAUSE_NS;
        }
        size_t count = watcher->entries.count;
        uint64_t next_ns = read_due(watcher, &credit);
        uint64_t ahead_ns = read_ahead(watcher, &credit);
        next_ns = MIN(MIN(next_ns, ahead_ns), tidy_ns);
        if (watcher->is_stopping || watcher->entries.count != count)
            continue;
        struct timespec deadline = {(time_t)(next_ns / NS_PER_S), (long)(next_ns % NS_PER_S)};
        if (count)
            pthread_cond_clockwait(&watcher->changed, &watcher->mutex, CLOCK_MONOTONIC, &deadline);
        else
            pthread_cond_wait(&watcher->changed, &watcher->mutex);
    }
    pthread_mutex_unlock(&watcher->mutex);
    return NULL;
}

bool go_watcher_add(struct go_watcher *watcher, const struct runtime_candidate *candidate, struct runtime *runtime)
{
    struct entry entry = {.process = go_process_new(candidate, runtime, &watcher->budget),
                          .runtime = runtime,
                          .was_seen_to_start = candidate->program->start_ns,
                          .known_since_ns = clock_monotonic_ns()};
    pthread_mutex_lock(&watcher->mutex);
    struct error error;
    if (!watcher->has_thread)
        watcher->has_thread = thread_start(&watcher->thread, "quartet-go", run, watcher, &error) == 0;
    bool is_added = watcher->has_thread && entry.process && array_push(&watcher->entries, entry);
    pthread_cond_signal(&watcher->changed);
    pthread_mutex_unlock(&watcher->mutex);
    if (!is_added)
        go_process_release(entry.process);
    return is_added;
}

void go_watcher_read_first(struct go_watcher *watcher, const struct runtime *runtime)
{
    struct go_process *process = NULL;
    pthread_mutex_lock(&watcher->mutex);
    for (size_t i = watcher->entries.count; i-- && !process;) {
        if (watcher->entries.items[i].runtime == runtime)
            process = go_process_hold(watcher->entries.items[i].process);
    }
    pthread_mutex_unlock(&watcher->mutex);
    if (process)
        go_process_read_first(process);
    go_process_release(process);
}

/* The next window is taken to be as long as this one. */
static void plan_reading(struct go_watcher *watcher, const struct go_process *process, const struct window *ended,
                         uint64_t lead_ns)
{
    pthread_mutex_lock(&watcher->mutex);
    for (size_t i = 0; i < watcher->entries.count; i++) {
        if (watcher->entries.items[i].process == process)
            watcher->entries.items[i].ahead_ns = ended->end_ns + (ended->end_ns - ended->start_ns) - lead_ns;
    }
    pthread_cond_signal(&watcher->changed);
    pthread_mutex_unlock(&watcher->mutex);
}

bool go_watcher_report(struct go_watcher *watcher, struct go_report report)
{
    pthread_mutex_lock(&watcher->mutex);
    size_t count = watcher->entries.count;
    struct go_process **processes = calloc(count + 1, sizeof(struct go_process *));
    for (size_t i = 0; processes && i < count; i++)
        processes[i] = go_process_hold(watcher->entries.items[i].process);
    if (watcher->forgotten_end_ns > report.window->start_ns)
        go_gap_add(sample_set_coverage(report.set), NULL, GO_GAP_FORGOTTEN, report.kind);
    pthread_mutex_unlock(&watcher->mutex);

    for (size_t i = 0; processes && report.window->ended_by_exit && i < count; i++) {
        uint64_t exit_ns = go_process_exit_ns(processes[i]);
        report.last_exit_ns = MAX(report.last_exit_ns, exit_ns);
    }
    bool is_whole = processes;
    for (size_t i = 0; processes && i < count; i++) {
        uint64_t lead_ns;
        is_whole &= go_process_report(processes[i], &report, &lead_ns);
        if (lead_ns && lead_ns < report.window->end_ns - report.window->start_ns && !report.peek)
            plan_reading(watcher, processes[i], report.window, lead_ns);
        go_process_release(processes[i]);
    }
    free((void *)processes);
    return is_whole;
}
