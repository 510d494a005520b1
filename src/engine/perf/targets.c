#include "engine/perf/targets.h"

#include <string.h>

#include "engine/perf/event_budget.h"
#include "engine/perf/thread_poller.h"
#include "runtime/runtime.h"

/* Each keeps descriptors until all events are opened again. */
#define MAX_RECAPTURES 16
#define RETRY_NS (60 * NS_PER_S)

#define USE_BPF "run Quartet as root, with the bpf engine"

static const struct coverage_gap kernel_stacks = {PROFILE_BIT(PROFILE_CPU), COVERAGE_PARTIAL,
                                                  "an ordinary user gets no stacks for time in the kernel",
                                                  "run Quartet with sudo"};
static const struct coverage_gap lock_details = {
    PROFILE_BIT(PROFILE_LOCK), COVERAGE_PARTIAL,
    "the perf engine misses waits of a few microseconds, and sees no holder that is running", USE_BPF};
static const struct coverage_gap wait_details = {
    PROFILE_BIT(PROFILE_OFFCPU), COVERAGE_PARTIAL,
    "the perf engine has no stacks for preempted threads or for waits of a few microseconds", USE_BPF};
static const struct coverage_gap peers = {
    PROFILE_BIT(PROFILE_OFFCPU), COVERAGE_PARTIAL,
    "the perf engine takes every epoll for a wait for work and a subscription for a wait for a reply, and names no "
    "peer on another network namespace's Unix socket or among thousands of sockets",
    USE_BPF};
static const struct coverage_gap wakers = {
    PROFILES_OF_WAITS, COVERAGE_PARTIAL,
    "the perf engine does not see which thread ended a wait, or released a lock that records no owner", USE_BPF};
static const struct coverage_gap running_interpreter = {
    PROFILE_BIT(PROFILE_CPU) | PROFILE_BIT(PROFILE_ALLOC), COVERAGE_PARTIAL,
    "the perf engine reads an interpreter's frames only from threads that are blocked", USE_BPF};
static const struct coverage_gap thread_context = {
    PROFILES_ALL, COVERAGE_PARTIAL, "any trace ids and labels of its threads, which the perf engine cannot read",
    USE_BPF};
static const struct coverage_gap exits_in_rests = {PROFILES_WITH_TOTALS, COVERAGE_PARTIAL,
                                                   "the last moments of threads that exit, which the perf engine "
                                                   "estimates or misses while threads switch too often for "
                                                   "--max-overhead",
                                                   "raise --max-overhead, or run quartet record for a while"};
static const struct coverage_gap events_failed = {
    PROFILES_ALL, COVERAGE_PARTIAL, "perf events could not be opened again, so some processes are missing",
    "the log has the cause; quartet ctl restart tries again"};

static void on_refusal(void *context, uint32_t pid)
{
    struct targets *targets = context;
    if (perf_access_thread_lives(pid, pid))
        escapes_give_up(&targets->escapes, pid, NULL);
}

bool targets_list(struct targets *targets, id_list *pids)
{
    if (targets->follows_all)
        return proc_list_processes(pids);
    bool listed = proc_add_descendants(&targets->followed);
    for (size_t i = targets->followed.count; listed && i--;) {
        uint32_t *pid = hash_table_at(&targets->followed, i);
        bool has_ended = proc_has_ended(*pid);
        bool is_refused = !has_ended && perf_access_check_process(*pid, NULL) < 0;
        if (is_refused)
            on_refusal(targets, *pid);
        if (has_ended || is_refused)
            hash_table_remove(&targets->followed, pid);
        else
            listed = array_push(pids, *pid);
    }
    return listed;
}

static void scan_thread(struct thread_table *table, uint32_t pid, uint32_t tid, uint64_t since_ns)
{
    struct thread_status status;
    if (!proc_read_thread_status(pid, tid, &status))
        return;
    struct thread_clocks clocks = proc_read_thread_clocks(pid, tid);
    pthread_mutex_lock(&table->mutex);
    thread_table_assume(table, pid, tid, &status, clocks, since_ns);
    pthread_mutex_unlock(&table->mutex);
}

/* Fills in the threads that no record has told of yet. */
static int scan_threads(struct targets *targets, struct error *error)
{
    struct thread_table *table = targets->table;
    pthread_mutex_lock(&table->mutex);
    uint64_t since_ns = thread_table_catch_up(table);
    table->is_stale = false;
    pthread_mutex_unlock(&table->mutex);

    id_list pids = {0};
    id_list tids = {0};
    bool listed = targets_list(targets, &pids);
    for (size_t i = 0; listed && i < pids.count; i++) {
        tids.count = 0;
        listed = proc_list_threads(pids.items[i], &tids);
        for (size_t j = 0; j < tids.count; j++)
            scan_thread(table, pids.items[i], tids.items[j], since_ns);
    }
    array_clear(&tids);
    array_clear(&pids);
    if (!listed)
        return error_set_errno(error, errno, "cannot list the threads");
    pthread_mutex_lock(&table->mutex);
    thread_table_catch_up(table);
    thread_table_end_unseen(table, since_ns);
    pthread_mutex_unlock(&table->mutex);
    return 0;
}

static bool is_wanted(unsigned attached, int events)
{
    return events == EVENTS_THREADS ? attached : attached & PROFILE_BIT(events);
}

bool targets_are_node_wide(const struct targets *targets)
{
    return targets->follows_all || targets->rests;
}

/* Inherited events cannot be changed, only replaced. */
static int open_events(struct targets *targets, int events, struct error *error)
{
    struct event_set *set = &targets->events[events];
    event_set_close(set);
    int status = targets_are_node_wide(targets) ? event_set_add_node(set, error)
                                                : event_set_add_family(set, &targets->followed, error);
    if (status == 0 && events == EVENTS_THREADS)
        status = scan_threads(targets, error);
    if (status < 0)
        event_set_close(set);
    return status;
}

static int reopen_events(struct targets *targets, struct error *error)
{
    targets->recaptures = 0;
    int status = 0;
    for (int events = EVENTS_COUNT; status == 0 && events--;)
        status = is_wanted(targets->attached, events) ? open_events(targets, events, error) : 0;
    (status < 0 ? standing_gaps_add : standing_gaps_remove)(targets->config->gaps, &events_failed);
    return status;
}

static void close_unwanted(struct targets *targets)
{
    for (int events = 0; events < EVENTS_COUNT; events++) {
        if (!is_wanted(targets->attached, events))
            event_set_close(&targets->events[events]);
    }
}

/* Without breakpoints, which have a limit of their own. An ordinary user's tracker has one more set. */
size_t targets_events_per_thread(const struct targets *targets, unsigned profiles)
{
    size_t sets = !targets->access->node;
    for (int events = 0; events < EVENTS_COUNT; events++)
        sets += is_wanted(profiles, events);
    return targets_are_node_wide(targets) ? 0 : sets * cpu_rings_ready(targets->table->rings);
}

static int check_room(struct targets *targets, const pid_t *pids, size_t count, struct error *error)
{
    struct hash_table family = HASH_SET_OF(uint32_t);
    bool listed = true;
    for (size_t i = 0; listed && i < count; i++)
        listed = hash_table_insert(&family, &pids[i], NULL);
    for (size_t i = 0; listed && i < targets->followed.count; i++)
        listed = hash_table_insert(&family, hash_table_at(&targets->followed, i), NULL);
    listed = listed && proc_add_descendants(&family);
    size_t threads = 0;
    for (size_t i = 0; i < family.count; i++)
        threads += event_budget_threads_of(*(uint32_t *)hash_table_at(&family, i));
    hash_table_clear(&family);
    const struct engine_config *config = targets->config;
    return listed ? event_budget_check(&config->budget, threads,
                                       threads * targets_events_per_thread(targets, config->profiles), error)
                  : error_no_memory(error);
}

/* Gives the process and what it has started their events back, and the table their threads. */
static int recapture(struct targets *targets, uint32_t pid, struct error *error)
{
    struct thread_table *table = targets->table;
    struct hash_table family = HASH_SET_OF(uint32_t);
    int status = hash_table_insert(&family, &pid, NULL) ? 0 : error_no_memory(error);
    targets->recaptures += !targets_are_node_wide(targets);
    for (int events = EVENTS_COUNT; status == 0 && !targets_are_node_wide(targets) && events--;) {
        if (is_wanted(targets->attached, events))
            status = event_set_add_family(&targets->events[events], &family, error);
    }
    pthread_mutex_lock(&table->mutex);
    uint64_t since_ns = thread_table_catch_up(table);
    pthread_mutex_unlock(&table->mutex);
    id_list tids = {0};
    for (size_t i = 0; status == 0 && targets->attached && i < family.count; i++) {
        uint32_t member = *(uint32_t *)hash_table_at(&family, i);
        tids.count = 0;
        status = proc_list_threads(member, &tids) ? 0 : error_set_errno(error, errno, "cannot list the threads");
        for (size_t j = 0; j < tids.count; j++)
            scan_thread(table, member, tids.items[j], since_ns);
    }
    array_clear(&tids);
    hash_table_clear(&family);
    return status;
}

/* False if it has escaped, and must wait for all events to be opened again. */
static bool recapture_if_escaped(struct targets *targets, const struct program *program)
{
    if (!escapes_has_escaped(&targets->escapes, program))
        return true;
    if (!targets->access->node || (!targets->follows_all && perf_access_check_process(program->pid, NULL) < 0)) {
        escapes_give_up(&targets->escapes, program->pid, program->comm);
        return true;
    }
    if (targets->recaptures >= MAX_RECAPTURES)
        return false;
    escapes_settle(&targets->escapes, program->pid);
    struct error error;
    if (recapture(targets, program->pid, &error) < 0) {
        log_warning(targets->config->log, "%s", error.text);
        standing_gaps_add(targets->config->gaps, &events_failed);
    }
    return true;
}

static void note_scope(struct targets *targets)
{
    struct thread_table *table = targets->table;
    pthread_mutex_lock(&table->mutex);
    table->meters.has_thread_events = !targets->follows_all;
    table->strangers_until_ns = targets->rests && !targets->follows_all
                                    ? CLOCK_NEVER
                                    : MIN(table->strangers_until_ns, thread_table_catch_up(table));
    pthread_mutex_unlock(&table->mutex);
}

int targets_add(struct targets *targets, const pid_t *pids, size_t count, struct error *error)
{
    targets->follows_all |= !pids;
    int status = targets->follows_all ? 0 : check_room(targets, pids, count, error);
    for (size_t i = 0; pids && status == 0 && i < count; i++)
        status = hash_table_insert(&targets->followed, &pids[i], NULL) ? 0 : error_no_memory(error);
    note_scope(targets);
    return status == 0 ? reopen_events(targets, error) : -1;
}

static int change_events(struct targets *targets, bool rests, struct error *error)
{
    (rests ? thread_poller_begin : thread_poller_end)(targets->table);
    (rests ? standing_gaps_add : standing_gaps_remove)(targets->config->gaps, &exits_in_rests);
    targets->rests = rests;
    targets->events[EVENTS_THREADS].attributes.context_switch =
        !rests && thread_table_attributes(targets->config->profiles).context_switch;
    if (rests)
        note_scope(targets);
    int status = reopen_events(targets, error);
    /* Otherwise some of the node's events may still be open. */
    if (status == 0)
        note_scope(targets);
    return status;
}

/* The targets may have grown meanwhile, beyond the memory or the descriptors for events of their own. */
static int end_rest(struct targets *targets, struct error *error)
{
    targets->rests = false;
    int status = targets->follows_all ? 0 : check_room(targets, NULL, 0, error);
    targets->rests = true;
    if (status < 0 || change_events(targets, false, error) == 0)
        return status;
    change_events(targets, true, NULL);
    return -1;
}

int targets_set_resting(struct targets *targets, bool rests, struct error *error)
{
    uint64_t now_ns = targets->config->clock->now_ns(targets->config->clock);
    if (rests == targets->rests || now_ns < targets->retry_ns)
        return 0;
    if (rests)
        return change_events(targets, true, error);
    struct error cause;
    if (end_rest(targets, &cause) == 0)
        return 0;
    targets->retry_ns = now_ns + RETRY_NS;
    return error_set(error, "threads stay polled, without switch records: %s", cause.text);
}

int targets_attach(struct targets *targets, unsigned profiles, struct error *error)
{
    int status = 0;
    for (int events = EVENTS_COUNT; status == 0 && events--;) {
        if (is_wanted(profiles, events) && !is_wanted(targets->attached, events))
            status = open_events(targets, events, error);
    }
    if (status == 0)
        targets->attached = profiles;
    close_unwanted(targets);
    return status;
}

int targets_set_cpu_period(struct targets *targets, uint64_t period_ns, struct error *error)
{
    /* The old events stay until the new ones are there. A reader heeds the newer of two. */
    struct event_set *set = &targets->events[EVENTS_CPU], old = *set;
    memset(&set->fds, 0, sizeof(set->fds));
    set->attributes.sample_period = period_ns;
    int status = is_wanted(targets->attached, EVENTS_CPU) ? open_events(targets, EVENTS_CPU, error) : 0;
    if (status < 0)
        *set = old;
    else
        event_set_close(&old);
    return status;
}

void targets_note_change(struct targets *targets, struct program *program)
{
    /* Such a runtime keeps its frames outside the stack, which is all that a sample copies. */
    struct runtime *runtimes[RUNTIME_ID_COUNT];
    for (size_t i = 0, count = runtimes_of(program, runtimes); i < count; i++) {
        if (runtimes[i]->context->ops->begin && !runtimes[i]->sits_out_walks)
            program_add_gap(program, runtimes[i]->context->ops->read_context ? &thread_context : &running_interpreter);
    }
    if (!targets->follows_all)
        hash_table_insert(&targets->followed, &program->pid, NULL);
    recapture_if_escaped(targets, program);
}

void targets_note_end(struct targets *targets, const struct program *program)
{
    void *entry = program->exited ? hash_table_find(&targets->followed, &program->pid) : NULL;
    if (entry)
        hash_table_remove(&targets->followed, entry);
    if (!targets->access->node && escapes_had_escaped(program))
        escapes_give_up(&targets->escapes, program->pid, program->comm);
    escapes_forget(&targets->escapes, program->pid);
}

int targets_review(struct targets *targets, const program_list *programs, bool must_reopen, bool is_stale,
                   struct error *error)
{
    escapes_review(&targets->escapes);
    for (size_t i = 0; i < programs->count; i++) {
        if (recapture_if_escaped(targets, programs->items[i]))
            continue;
        escapes_settle(&targets->escapes, programs->items[i]->pid);
        must_reopen = true;
    }
    if (must_reopen)
        return reopen_events(targets, error);
    return is_stale && targets->attached ? scan_threads(targets, error) : 0;
}

void targets_init(struct targets *targets, const struct engine_config *config, const struct perf_access *access)
{
    *targets = (struct targets){
        .config = config, .access = access, .followed = HASH_SET_OF(uint32_t), .escapes = escapes_make(config)};
}

void targets_describe(struct targets *targets, int events, struct perf_event_attr attributes,
                      const struct cpu_rings *rings)
{
    targets->events[events] =
        (struct event_set){.attributes = attributes, .rings = rings, .on_refusal = on_refusal, .context = targets};
}

void targets_use_table(struct targets *targets, struct thread_table *table)
{
    targets->table = table;
    if (!targets->access->kernel)
        standing_gaps_add(targets->config->gaps, &kernel_stacks);
    standing_gaps_add(targets->config->gaps, &lock_details);
    standing_gaps_add(targets->config->gaps, &wait_details);
    standing_gaps_add(targets->config->gaps, &peers);
    standing_gaps_add(targets->config->gaps, &wakers);
    targets_describe(targets, EVENTS_THREADS, thread_table_attributes(targets->config->profiles), table->rings);
}

void targets_clear(struct targets *targets)
{
    targets_attach(targets, 0, NULL);
    escapes_clear(&targets->escapes);
    hash_table_clear(&targets->followed);
}
