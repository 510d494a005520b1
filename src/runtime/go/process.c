#include "runtime/go/process.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/arch/ticks.h"
#include "base/clock.h"
#include "runtime/go/contention.h"
#include "runtime/go/gaps.h"

/* Counts that are older than this at a window's start include a pause. */
#define FRESH_NS NS_PER_S
/* Selecting names all stacks anew. */
#define SELECT_PAUSE_NS (60 * NS_PER_S)
#define EXIT_TOGETHER_NS (100 * NS_PER_MS)
#define EXIT_NOTICED_NS NS_PER_S
/* A list that takes this long would hold up the whole batch, so it is read ahead of the window's end. */
#define SLOW_READING_NS (50 * NS_PER_MS)
#define NOTABLE_UNPAIRED_SHARE 0.05

enum {
    MEMORY,
    WAITERS,
    HOLDERS,
    LISTS
};

struct go_process {
    atomic_uint references;
    pthread_mutex_t mutex;
    /* Until the program has ended. The runtime is the program's. */
    struct program *program;
    struct runtime *runtime;
    struct module *file_module;

    bool is_library; /* so its records stand beside those of malloc, which never sees the Go heap */
    struct go_variables variables;
    struct go_program target;
    struct sample_thread thread;
    enum process_detail detail;
    uint64_t end_ns;
    bool has_exited;
    uint64_t attach_ns;
    uint64_t attach_ticks;

    int64_t rates[LISTS];
    bool is_unreadable;
    bool lacks_waiters; /* the mutex profile has been on without the block profile, since the last report */
    unsigned gaps;      /* a bit for each that the program has */
    struct go_list {
        struct go_records records;
        bool has_past; /* that is still to be skipped */
        bool is_stale; /* its last reading failed */
        uint64_t selected_ns;
        uint64_t read_until_ns; /* when its last reading ended, */
        uint64_t reading_ns;    /* and how long that took */
    } lists[LISTS];
    uint64_t reported_until_ns[PROFILE_COUNT]; /* 0 before the first window */
    unsigned unreported_profiles;              /* those that its last window has still to close */
};

static bool has_known_records(const struct go_process *process)
{
    const struct go_variables *variables = &process->variables;
    return variables->sampling_rate && variables->block_rate && variables->mutex_rate &&
           !process->lists[MEMORY].records.has_unknown_layout;
}

static bool has_allocations(const struct go_process *process)
{
    return has_known_records(process) && !process->is_unreadable && process->rates[MEMORY] > 0;
}

static unsigned find_gaps(const struct go_process *process)
{
    unsigned gaps = (process->target.table ? 0 : 1U << GO_GAP_UNKNOWN_TABLE) |
                    (process->variables.goroutines ? 0 : 1U << GO_GAP_UNKNOWN_GOROUTINES);
    if (!has_known_records(process))
        return gaps | 1U << GO_GAP_UNKNOWN_RECORDS;
    if (process->is_unreadable)
        return gaps | 1U << GO_GAP_UNREADABLE | 1U << GO_GAP_UNREADABLE_GOROUTINES;
    if (process->rates[MEMORY] <= 0)
        gaps |= 1U << GO_GAP_SAMPLING_OFF;
    else if (process->variables.has_own_c && !process->is_library)
        gaps |= 1U << GO_GAP_C_ALLOCATION;
    bool has_waiters = process->rates[WAITERS] > 0, has_holders = process->rates[HOLDERS] > 0;
    if (has_waiters)
        return gaps | (has_holders ? 0 : 1U << GO_GAP_HOLDERS);
    if (!has_holders)
        return gaps | 1U << GO_GAP_LOCKS;
    return gaps | 1U << GO_GAP_WAITERS |
           (process->variables.release < GO_FIRST_TO_COUNT_QUEUES ? 1U << GO_GAP_QUEUED_WAITERS : 0);
}

static void publish(struct go_process *process)
{
    if (!process->is_library)
        process->runtime->alloc_source = has_allocations(process) ? ALLOC_SOURCE_GO : ALLOC_SOURCE_PAGEFAULT;
    unsigned gaps = find_gaps(process);
    for (unsigned gap = 0; gap < GO_STANDING_GAPS; gap++) {
        struct coverage_gap shown = go_gaps[gap];
        if (process->is_library)
            shown.state = COVERAGE_PARTIAL;
        if (gaps & ~process->gaps & 1U << gap)
            program_add_gap(process->program, &shown);
        if (process->gaps & ~gaps & 1U << gap)
            program_remove_gap(process->program, &shown);
    }
    process->gaps = gaps;
}

/* The tracker learns of an exec a little late. One call sees one address space, so the witness vouches for the rest. */
static bool read_rates(struct go_process *process)
{
    const struct go_variables *variables = &process->variables;
    if (!has_known_records(process))
        return false;
    uint64_t bias = process->target.bias;
    struct {
        int64_t rates[LISTS];
        uint8_t witness[sizeof(variables->witness_bytes)];
    } seen;
    const struct memory_range ranges[] = {[MEMORY] = {variables->sampling_rate + bias, sizeof(int64_t)},
                                          [WAITERS] = {variables->block_rate + bias, sizeof(int64_t)},
                                          [HOLDERS] = {variables->mutex_rate + bias, sizeof(int64_t)},
                                          [LISTS] = {variables->witness + bias, sizeof(seen.witness)}};
    bool is_read = process_access_read_ranges(process->target.access, ranges, ARRAY_LENGTH(ranges), &seen);
    if (!is_read && errno == EPERM)
        process->is_unreadable = true;
    if (!is_read || memcmp(seen.witness, variables->witness_bytes, sizeof(seen.witness)) != 0)
        return false;
    process->is_unreadable = false;
    memcpy(process->rates, seen.rates, sizeof(seen.rates));
    process->lacks_waiters |= seen.rates[HOLDERS] > 0 && seen.rates[WAITERS] <= 0;
    return true;
}

/* Waits are stored as estimates already, but for mutex records before Go 1.20. */
static int64_t rate_of(const struct go_process *process, size_t list)
{
    return list == MEMORY || (list == HOLDERS && process->variables.release < 20) ? process->rates[list] : 1;
}

static bool is_list_of(size_t list, unsigned profiles)
{
    return profiles & PROFILE_BIT(list == MEMORY ? PROFILE_ALLOC : PROFILE_LOCK);
}

static bool read_list(struct go_process *process, size_t index)
{
    struct go_list *list = &process->lists[index];
    /* What a profile recorded before it was turned off was sampled at the rate of that time. */
    int64_t rate = rate_of(process, index) > 0 ? rate_of(process, index) : list->records.rate;
    if (!list->has_past)
        return go_records_read(&list->records, &process->target, rate);
    list->has_past = !go_records_skip_past(&list->records, &process->target, rate);
    return !list->has_past;
}

/* Such a reading is about as near to the window's end as a new one would be. What came after it is the next window's,
 * so there has to be one. */
static bool was_read_ahead(const struct go_list *list, const struct window *ending)
{
    return ending->next_profiles == ending->profiles && list->reading_ns >= SLOW_READING_NS && !list->is_stale &&
           !list->has_past && list->read_until_ns + 2 * list->reading_ns >= ending->end_ns &&
           list->read_until_ns > ending->start_ns;
}

/* Without a window that ends, only the lists whose profiles are on. */
static void read_lists(struct go_process *process, unsigned profiles, const struct window *ending)
{
    bool is_readable = read_rates(process);
    for (size_t i = 0; i < LISTS; i++) {
        struct go_list *list = &process->lists[i];
        if (!is_list_of(i, profiles) || (ending ? was_read_ahead(list, ending) : process->rates[i] <= 0))
            continue;
        /* Where the past is skipped only at a window's end, that window goes with it. */
        bool skips_window = list->has_past && ending;
        uint64_t start_ns = clock_monotonic_ns();
        list->is_stale = !is_readable || !read_list(process, i) || skips_window;
        list->reading_ns = clock_monotonic_ns() - start_ns;
        list->read_until_ns = ending ? 0 : start_ns + list->reading_ns;
    }
    publish(process);
}

struct go_process *go_process_new(const struct runtime_candidate *candidate, struct runtime *runtime,
                                  struct go_budget *budget)
{
    static const enum go_record_kind kinds[LISTS] = {GO_RECORD_MEMORY, GO_RECORD_BLOCK, GO_RECORD_MUTEX};
    const struct go_module *module = (const struct go_module *)candidate->module;
    struct module *file_module = candidate->mapping->module;
    struct go_process *process = malloc(sizeof(*process));
    if (!process)
        return NULL;
    struct program *program = candidate->program;
    *process = (struct go_process){
        .references = 1,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .program = program_hold(program),
        .runtime = runtime,
        .file_module = module_hold(file_module),
        .is_library = program->executable && program->executable->file && file_module != program->executable,
        .variables = module->variables,
        .target = {program->pid, candidate->mapping->bias, code_source_hold(file_module->source), module->table,
                   module->table ? go_file_code_start(module->table) : 0, process_access_hold(program->access)},
        .thread = {.tid = program->pid},
        .end_ns = PROGRAM_RUNNING,
        .attach_ns = clock_monotonic_ns(),
        .attach_ticks = arch_ticks(),
        .rates = {[MEMORY] = 1}, /* a program that has already ended is not said to have its sampling off */
        .unreported_profiles = PROFILE_BIT(PROFILE_ALLOC) | PROFILE_BIT(PROFILE_LOCK)};
    for (size_t i = 0; i < LISTS; i++) {
        go_records_init(&process->lists[i].records, kinds[i], &process->variables, budget);
        /* What it did before it was followed belongs to no window. */
        process->lists[i].has_past = !program->start_ns;
    }
    publish(process);
    return process;
}

struct go_process *go_process_hold(struct go_process *process)
{
    atomic_fetch_add_explicit(&process->references, 1, memory_order_relaxed);
    return process;
}

void go_process_release(struct go_process *process)
{
    if (!process || atomic_fetch_sub_explicit(&process->references, 1, memory_order_acq_rel) != 1)
        return;
    for (size_t i = 0; i < LISTS; i++)
        go_records_clear(&process->lists[i].records);
    process_identity_release(process->thread.process);
    code_source_release(process->target.source);
    process_access_release(process->target.access);
    module_release(process->file_module);
    program_release(process->program);
    pthread_mutex_destroy(&process->mutex);
    free(process);
}

/* Takes from the program what a report needs. Returns whether it runs and is to be read. */
static bool follow_program(struct go_process *process)
{
    struct program *program = process->program;
    if (!program)
        return false;
    process->end_ns = program->end_ns;
    process->has_exited = program->exited;
    process->detail = program->detail;
    process_identity_release(process->thread.process);
    process->thread.process = program_identity(program);
    if (process->end_ns == PROGRAM_RUNNING)
        return process->detail != DETAIL_NONE;
    module_release(process->file_module);
    program_release(program);
    process->file_module = NULL;
    process->program = NULL;
    process->runtime = NULL;
    process->target.table = NULL;
    return false;
}

static bool has_records(const struct go_process *process)
{
    return has_allocations(process) || process->rates[WAITERS] > 0 || process->rates[HOLDERS] > 0;
}

void go_process_read_first(struct go_process *process)
{
    pthread_mutex_lock(&process->mutex);
    follow_program(process);
    if (process->program) {
        bool is_readable = read_rates(process);
        publish(process);
        for (size_t i = 0; is_readable && i < LISTS; i++) {
            if (process->lists[i].has_past)
                read_list(process, i);
        }
        publish(process);
    }
    pthread_mutex_unlock(&process->mutex);
}

bool go_process_read(struct go_process *process)
{
    /* Another thread is at it, and the next program should not wait for that. */
    if (pthread_mutex_trylock(&process->mutex) != 0)
        return true;
    if (follow_program(process))
        read_lists(process, PROFILES_ALL, NULL);
    bool keeps_any = has_records(process);
    pthread_mutex_unlock(&process->mutex);
    return keeps_any;
}

enum go_process_state go_process_check(struct go_process *process)
{
    if (pthread_mutex_trylock(&process->mutex) != 0)
        return GO_PROCESS_RUNNING;
    follow_program(process);
    enum go_process_state state =
        process->program                                                                         ? GO_PROCESS_RUNNING
        : has_records(process) && process->unreported_profiles && process->detail != DETAIL_NONE ? GO_PROCESS_ENDED
                                                                                                 : GO_PROCESS_REPORTED;
    pthread_mutex_unlock(&process->mutex);
    return state;
}

static uint32_t add_thread(const struct go_process *process, struct sample_set *set)
{
    struct sample_thread thread = {.process = process->thread.process, .tid = process->thread.tid};
    const char *comm = process_identity_label(thread.process, "comm");
    snprintf(thread.name, sizeof(thread.name), "%s", comm ? comm : "");
    return sample_set_add_thread(set, &thread);
}

static void add_allocations(const struct go_process *process, bool shows_live, struct sample_set *set)
{
    const struct go_records *records = &process->lists[MEMORY].records;
    struct sample_key key = {.thread = add_thread(process, set), .variant = ALLOC_SOURCE_GO};
    for (size_t i = 0; i <= records->kept.count; i++) {
        const struct go_record *record = i < records->kept.count ? hash_table_at(&records->kept, i) : NULL;
        struct go_values news = go_records_news(records, record);
        if (!news.count && !(shows_live && news.live_count))
            continue;
        key.stack = process->detail == DETAIL_TOTALS ? sample_set_add_marker(set, MARKER_TOTALS_ONLY)
                    : record ? go_stacks_export(&records->stacks, &process->target, record->stack, set)
                             : sample_set_add_marker(set, MARKER_OVERFLOW);
        int64_t *values = sample_set_values(set, key);
        values[ALLOC_VALUE_OBJECTS] += news.count;
        values[ALLOC_VALUE_BYTES] += news.amount;
        values[ALLOC_VALUE_LIVE_OBJECTS] += shows_live ? news.live_count : 0;
        values[ALLOC_VALUE_LIVE_BYTES] += shows_live ? news.live_bytes : 0;
        sample_set_counters(set)->samples++;
    }
}

static bool add_contention(const struct go_process *process, struct runtime_symbols *symbols, struct sample_set *set)
{
    if (!process->lists[WAITERS].records.newest && !process->lists[HOLDERS].records.newest)
        return true;
    struct frame unknown = runtime_symbols_add(symbols, &(struct code_line){.function = "[waiting goroutines]"});
    struct go_contention contention = {.program = &process->target,
                                       .waiters = &process->lists[WAITERS].records,
                                       .holders = &process->lists[HOLDERS].records,
                                       .has_all_waiters = process->rates[WAITERS] > 0 && !process->lacks_waiters,
                                       .has_stacks = process->detail != DETAIL_TOTALS,
                                       /* Where there is no such counter, Go's ticks are nanoseconds. */
                                       .ns_per_tick = process->attach_ticks
                                                          ? (double)(clock_monotonic_ns() - process->attach_ns) /
                                                                (double)MAX(arch_ticks() - process->attach_ticks, 1)
                                                          : 1,
                                       .thread = add_thread(process, set),
                                       .unknown_waiter = sample_set_add_stack(set, (struct stack){&unknown, 1})};
    code_source_release(unknown.source);
    double unpaired = go_contention_add(&contention, set);
    if (unpaired > NOTABLE_UNPAIRED_SHARE && contention.has_stacks)
        go_gap_add(sample_set_coverage(set), process->thread.process, GO_GAP_PAIRS, PROFILE_LOCK);
    return unpaired >= 0;
}

static void add_gaps(struct go_process *process, size_t index, enum profile_kind kind, bool follows_pause,
                     struct sample_set *set)
{
    struct go_list *list = &process->lists[index];
    struct coverage *coverage = sample_set_coverage(set);
    if (process->rates[index] <= 0 && !list->records.newest)
        return;
    if (follows_pause)
        go_gap_add(coverage, process->thread.process, GO_GAP_AFTER_PAUSE, kind);
    if (!process->program)
        go_gap_add(coverage, process->thread.process, GO_GAP_ENDED, kind);
    else if (list->is_stale)
        go_gap_add(coverage, process->thread.process, GO_GAP_READING_FAILED, kind);
    struct go_values rest = go_records_news(&list->records, NULL);
    if (process->detail != DETAIL_TOTALS && (rest.amount || rest.live_bytes)) {
        go_gap_add(coverage, process->thread.process, GO_GAP_STACKS, kind);
        sample_set_counters(set)->overflow++;
    }
}

static void mark_reported(struct go_process *process, struct go_list *list)
{
    uint64_t now_ns = clock_monotonic_ns();
    bool selects = process->program && !list->is_stale &&
                   (!list->selected_ns || now_ns - list->selected_ns >= SELECT_PAUSE_NS) &&
                   go_records_should_select(&list->records);
    go_records_mark_reported(&list->records);
    if (selects) {
        go_records_select(&list->records, &process->target);
        list->selected_ns = now_ns;
    }
}

/* Where exits have ended the recording, the live heap is the one at the last of them. */
static bool is_live(const struct go_process *process, const struct go_report *report)
{
    const struct window *window = report->window;
    return process->end_ns >= window->end_ns || (window->ended_by_exit && process->has_exited &&
                                                 process->end_ns + EXIT_TOGETHER_NS >= report->last_exit_ns &&
                                                 process->end_ns + EXIT_NOTICED_NS >= window->end_ns);
}

static bool add_samples(struct go_process *process, const struct go_report *report)
{
    enum profile_kind kind = report->kind;
    uint64_t start_ns = report->window->start_ns, reported_until_ns = process->reported_until_ns[kind];
    bool follows_pause = (reported_until_ns ? reported_until_ns : process->attach_ns + FRESH_NS) < start_ns;
    if (!(kind == PROFILE_ALLOC ? has_allocations(process) : has_known_records(process)) ||
        (follows_pause && process->end_ns < start_ns))
        return true;
    for (size_t i = 0; i < LISTS; i++) {
        if (!is_list_of(i, PROFILE_BIT(kind)))
            continue;
        if (follows_pause)
            go_records_mark_reported(&process->lists[i].records);
        add_gaps(process, i, kind, follows_pause, report->set);
    }
    if (kind == PROFILE_LOCK)
        return add_contention(process, report->symbols, report->set);
    add_allocations(process, is_live(process, report), report->set);
    return true;
}

static void end_window(struct go_process *process, enum profile_kind kind, const struct window *window)
{
    for (size_t i = 0; i < LISTS; i++)
        if (is_list_of(i, PROFILE_BIT(kind)))
            mark_reported(process, &process->lists[i]);
    process->reported_until_ns[kind] = window->end_ns;
    if (kind == PROFILE_LOCK)
        process->lacks_waiters = process->rates[HOLDERS] > 0 && process->rates[WAITERS] <= 0;
    if (!process->program)
        process->unreported_profiles &= window->profiles & ~PROFILE_BIT(kind);
}

bool go_process_report(struct go_process *process, const struct go_report *report, uint64_t *lead_ns)
{
    pthread_mutex_lock(&process->mutex);
    if (follow_program(process))
        read_lists(process, PROFILE_BIT(report->kind), report->window);
    bool is_due = process->detail != DETAIL_NONE && process->unreported_profiles & PROFILE_BIT(report->kind);
    bool is_whole = !is_due || add_samples(process, report);
    if (is_due && !report->peek)
        end_window(process, report->kind, report->window);
    uint64_t reading_ns = 0;
    for (size_t i = 0; i < LISTS; i++)
        reading_ns += process->lists[i].is_stale ? 0 : process->lists[i].reading_ns;
    *lead_ns = reading_ns >= SLOW_READING_NS ? reading_ns + reading_ns / 2 : 0;
    pthread_mutex_unlock(&process->mutex);
    return is_whole;
}

uint64_t go_process_exit_ns(struct go_process *process)
{
    pthread_mutex_lock(&process->mutex);
    follow_program(process);
    uint64_t exit_ns = !process->program && process->has_exited ? process->end_ns : 0;
    pthread_mutex_unlock(&process->mutex);
    return exit_ns;
}
