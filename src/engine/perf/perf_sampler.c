#include "engine/perf/perf_sampler.h"

#include <unistd.h>

#include "engine/page_fault_period.h"
#include "engine/perf/access.h"
#include "engine/perf/buffer_plan.h"
#include "engine/perf/marker_watches.h"
#include "engine/perf/sample_record.h"
#include "engine/perf/sample_stream.h"
#include "engine/perf/wait_stream.h"

/* Samples that name a thread can still be in a buffer for a while after its exit. */
#define LINGER_NS NS_PER_S

enum {
    EVENTS_CPU = PROFILE_CPU,
    EVENTS_PAGE_FAULTS = PROFILE_ALLOC,
    EVENTS_THREADS,
    EVENTS_COUNT
};

struct perf_sampler {
    struct sampler sampler;
    const struct sampler_context *context;
    struct perf_access access;
    struct thread_table *table;
    struct thread_watcher *watcher;
    struct sample_source sources[EVENTS_THREADS];
    struct marker_watches markers;
    bool told_of_breakpoints;

    pthread_mutex_t mutex; /* guards all below, since opening a window can change the rate */
    bool follows_all;
    struct hash_table followed;
    unsigned attached;
    struct event_set events[EVENTS_COUNT];
};

static struct perf_sampler *from_sampler(struct sampler *sampler)
{
    return CONTAINER_OF(sampler, struct perf_sampler, sampler);
}

static uint64_t now_ns(const struct perf_sampler *sampler)
{
    return sampler->context->config.clock->now_ns(sampler->context->config.clock);
}

static bool list_processes(struct perf_sampler *sampler, id_list *pids)
{
    if (sampler->follows_all)
        return proc_list_processes(pids);
    bool listed = proc_add_descendants(&sampler->followed);
    for (size_t i = sampler->followed.count; listed && i--;) {
        uint32_t *pid = hash_table_at(&sampler->followed, i);
        if (proc_has_ended(*pid) || perf_access_check_process(*pid, NULL) < 0)
            hash_table_remove(&sampler->followed, pid);
        else
            listed = array_push(pids, *pid);
    }
    return listed;
}

/* Fills in the threads that no record has told of yet. */
static int scan_threads(struct perf_sampler *sampler, struct error *error)
{
    struct thread_table *table = sampler->table;
    pthread_mutex_lock(&table->mutex);
    uint64_t since_ns = thread_table_catch_up(table);
    table->is_stale = false;
    pthread_mutex_unlock(&table->mutex);

    id_list pids = {0};
    id_list tids = {0};
    bool listed = list_processes(sampler, &pids);
    for (size_t i = 0; listed && i < pids.count; i++) {
        tids.count = 0;
        listed = proc_list_threads(pids.items[i], &tids);
        for (size_t j = 0; j < tids.count; j++) {
            struct thread_status status;
            if (!proc_read_thread_status(pids.items[i], tids.items[j], &status))
                continue;
            struct thread_clocks clocks = proc_read_thread_clocks(pids.items[i], tids.items[j]);
            pthread_mutex_lock(&table->mutex);
            thread_table_assume(table, pids.items[i], tids.items[j], &status, clocks, since_ns);
            pthread_mutex_unlock(&table->mutex);
        }
    }
    array_clear(&tids);
    array_clear(&pids);
    if (!listed)
        return error_no_memory(error);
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

/* Inherited events cannot be changed, only replaced. */
static int open_events(struct perf_sampler *sampler, int events, struct error *error)
{
    struct event_set *set = &sampler->events[events];
    event_set_close(set);
    int status =
        sampler->follows_all ? event_set_add_node(set, error) : event_set_add_family(set, &sampler->followed, error);
    if (status == 0 && events == EVENTS_THREADS)
        status = scan_threads(sampler, error);
    if (status < 0)
        event_set_close(set);
    return status;
}

static int reopen_events(struct perf_sampler *sampler, struct error *error)
{
    int status = 0;
    for (int events = EVENTS_COUNT; status == 0 && events--;)
        status = is_wanted(sampler->attached, events) ? open_events(sampler, events, error) : 0;
    return status;
}

static int follow(struct sampler *base, const pid_t *pids, size_t count, struct error *error)
{
    struct perf_sampler *sampler = from_sampler(base);
    int status = pids ? 0 : perf_access_check_node(&sampler->access, error);
    for (size_t i = 0; pids && status == 0 && i < count; i++)
        status = perf_access_check_process((uint32_t)pids[i], error);
    if (status < 0)
        return -1;

    pthread_mutex_lock(&sampler->mutex);
    sampler->follows_all |= !pids;
    sampler->sources[PROFILE_CPU].has_gaps = !sampler->follows_all;
    for (size_t i = 0; pids && status == 0 && i < count; i++)
        status = hash_table_insert(&sampler->followed, &pids[i], NULL) ? 0 : error_no_memory(error);
    if (status == 0)
        status = reopen_events(sampler, error);
    pthread_mutex_unlock(&sampler->mutex);
    return status;
}

static int list_followed(struct sampler *base, pid_list *pids, struct error *error)
{
    struct perf_sampler *sampler = from_sampler(base);
    id_list found = {0};
    pthread_mutex_lock(&sampler->mutex);
    bool listed = list_processes(sampler, &found);
    pthread_mutex_unlock(&sampler->mutex);
    for (size_t i = 0; listed && i < found.count; i++)
        listed = array_push(pids, found.items[i]);
    array_clear(&found);
    return listed ? 0 : error_no_memory(error);
}

static bool sees_allocations(struct sampler *base)
{
    return from_sampler(base)->access.breakpoints;
}

static void watch_marker(struct sampler *base, struct program *program)
{
    struct perf_sampler *sampler = from_sampler(base);
    if (!(sampler->attached & PROFILE_BIT(PROFILE_ALLOC)))
        return;
    if (sampler->access.breakpoints) {
        marker_watches_add(&sampler->markers, program);
    } else if (program->alloc_state && !sampler->told_of_breakpoints) {
        sampler->told_of_breakpoints = true;
        log_warning(sampler->context->config.log,
                    "this machine has no hardware breakpoints to watch the allocation sampler with; showing page "
                    "faults instead");
    }
}

static void watch_all_markers(struct perf_sampler *sampler)
{
    program_list programs = {0};
    marker_watches_clear(&sampler->markers);
    process_table_list(tracker_processes(sampler->context->tracker), &programs);
    for (size_t i = 0; i < programs.count; i++)
        watch_marker(&sampler->sampler, programs.items[i]);
    program_list_clear(&programs);
}

static void close_unwanted(struct perf_sampler *sampler)
{
    for (int events = 0; events < EVENTS_COUNT; events++) {
        if (!is_wanted(sampler->attached, events))
            event_set_close(&sampler->events[events]);
    }
}

static int attach(struct sampler *base, enum profile_kind kind, struct error *error)
{
    struct perf_sampler *sampler = from_sampler(base);
    if (!(sampler->context->config.profiles & PROFILE_BIT(kind)))
        return error_set(error, "the %s profile was not asked for at the start", profile_formats[kind].name);
    if (sampler->attached & PROFILE_BIT(kind))
        return 0;
    pthread_mutex_lock(&sampler->mutex);
    int status = 0;
    for (int events = EVENTS_COUNT; status == 0 && events--;) {
        if (is_wanted(PROFILE_BIT(kind), events) && !is_wanted(sampler->attached, events))
            status = open_events(sampler, events, error);
    }
    if (status == 0)
        sampler->attached |= PROFILE_BIT(kind);
    close_unwanted(sampler);
    pthread_mutex_unlock(&sampler->mutex);
    if (status == 0 && kind == PROFILE_ALLOC)
        watch_all_markers(sampler);
    return status;
}

static void detach(struct sampler *base, enum profile_kind kind)
{
    struct perf_sampler *sampler = from_sampler(base);
    pthread_mutex_lock(&sampler->mutex);
    sampler->attached &= ~PROFILE_BIT(kind);
    close_unwanted(sampler);
    pthread_mutex_unlock(&sampler->mutex);
    if (kind == PROFILE_ALLOC)
        marker_watches_clear(&sampler->markers);
}

static int open_window(struct sampler *base, const struct window *window, struct error *error)
{
    struct perf_sampler *sampler = from_sampler(base);
    pthread_mutex_lock(&sampler->table->mutex);
    thread_table_open_window(sampler->table, window);
    pthread_mutex_unlock(&sampler->table->mutex);
    thread_watcher_nudge(sampler->watcher);

    uint64_t period_ns =
        NS_PER_S / (window->frequency_hz ? window->frequency_hz : sampler->context->config.frequency_hz);
    if (!(window->profiles & PROFILE_BIT(PROFILE_CPU)) || period_ns == sampler->sources[PROFILE_CPU].period)
        return 0;
    pthread_mutex_lock(&sampler->mutex);
    sampler->sources[PROFILE_CPU].period = period_ns;
    sampler->events[EVENTS_CPU].attributes.sample_period = period_ns;
    int status = is_wanted(sampler->attached, EVENTS_CPU) ? open_events(sampler, EVENTS_CPU, error) : 0;
    pthread_mutex_unlock(&sampler->mutex);
    return status;
}

static struct stream *open_stream(struct sampler *base, enum profile_kind kind, struct error *error)
{
    struct perf_sampler *sampler = from_sampler(base);
    if (PROFILE_BIT(kind) & PROFILES_OF_WAITS)
        return wait_stream_new(sampler->context, sampler->table, sampler->watcher, kind, error);
    if (sampler->sources[kind].rings)
        return sample_stream_new(&sampler->sources[kind], kind, error);
    error_set(error, "the %s profile was not asked for at the start", profile_formats[kind].name);
    return NULL;
}

static void program_changed(struct sampler *base, struct program *program)
{
    struct perf_sampler *sampler = from_sampler(base);
    pthread_mutex_lock(&sampler->mutex);
    if (!sampler->follows_all)
        hash_table_insert(&sampler->followed, &program->pid, NULL);
    pthread_mutex_unlock(&sampler->mutex);
    watch_marker(base, program);
}

static void program_ended(struct sampler *base, struct program *program)
{
    struct perf_sampler *sampler = from_sampler(base);
    pthread_mutex_lock(&sampler->mutex);
    void *entry = program->exited ? hash_table_find(&sampler->followed, &program->pid) : NULL;
    if (entry)
        hash_table_remove(&sampler->followed, entry);
    pthread_mutex_unlock(&sampler->mutex);
    marker_watches_remove(&sampler->markers, program);
}

static void tidy(struct sampler *base, const program_list *programs UNUSED)
{
    struct perf_sampler *sampler = from_sampler(base);
    struct thread_table *table = sampler->table;
    uint64_t read_until_ns = read_progress_horizon(sampler_progress(sampler->context), now_ns(sampler));
    pthread_mutex_lock(&table->mutex);
    thread_table_sweep(table, MIN(now_ns(sampler) - LINGER_NS, read_until_ns));
    bool is_stale = table->is_stale;
    pthread_mutex_unlock(&table->mutex);

    bool has_new_cpus = cpu_rings_add_cpus(table->rings);
    for (int kind = 0; kind < EVENTS_THREADS; kind++)
        has_new_cpus |= sampler->sources[kind].rings && cpu_rings_add_cpus(sampler->sources[kind].rings);
    struct error error;
    pthread_mutex_lock(&sampler->mutex);
    int status = has_new_cpus                    ? reopen_events(sampler, &error)
                 : is_stale && sampler->attached ? scan_threads(sampler, &error)
                                                 : 0;
    pthread_mutex_unlock(&sampler->mutex);
    if (status < 0)
        log_warning(sampler->context->config.log, "%s", error.text);
    if (has_new_cpus)
        watch_all_markers(sampler);
}

static void stop(struct sampler *base)
{
    thread_watcher_free(from_sampler(base)->watcher);
    from_sampler(base)->watcher = NULL;
}

static void destroy(struct sampler *base)
{
    struct perf_sampler *sampler = from_sampler(base);
    stop(base);
    marker_watches_clear(&sampler->markers);
    for (int events = 0; events < EVENTS_COUNT; events++)
        event_set_close(&sampler->events[events]);
    for (int kind = 0; kind < EVENTS_THREADS; kind++)
        cpu_rings_free(sampler->sources[kind].rings);
    thread_table_free(sampler->table);
    hash_table_clear(&sampler->followed);
    pthread_mutex_destroy(&sampler->mutex);
    free(sampler);
}

static int set_up_source(struct perf_sampler *sampler, enum profile_kind kind, const struct buffer_plan *plan,
                         struct error *error)
{
    const struct engine_config *config = &sampler->context->config;
    if (!(config->profiles & PROFILE_BIT(kind)))
        return 0;
    bool is_cpu = kind == PROFILE_CPU;
    struct sample_source *source = &sampler->sources[kind];
    source->context = sampler->context;
    source->table = sampler->table;
    source->period = is_cpu ? NS_PER_S / config->frequency_hz : page_fault_period(config->alloc_interval_bytes);
    source->rings = cpu_rings_new(&(struct cpu_rings_config){.ring_bytes = plan->sample_ring_bytes[kind],
                                                             .min_ring_bytes = 4 * (size_t)plan->stack_bytes[kind],
                                                             .has_ids = true},
                                  error);
    struct perf_event_attr attributes = perf_sample_attributes(plan->stack_bytes[kind], is_cpu, sampler->access.kernel);
    if (!is_cpu)
        sampler->markers = marker_watches_make(attributes, source->rings, sampler->access.removal_on_exec, config);
    attributes.type = PERF_TYPE_SOFTWARE;
    attributes.config = is_cpu ? PERF_COUNT_SW_CPU_CLOCK : PERF_COUNT_SW_PAGE_FAULTS;
    attributes.sample_period = source->period;
    attributes.exclude_idle = 1;
    sampler->events[kind] = (struct event_set){.attributes = attributes, .rings = source->rings};
    return source->rings ? 0 : -1;
}

static int set_up(struct perf_sampler *sampler, const struct engine_config *config, struct error *error)
{
    if (perf_access_probe(&sampler->access, error) < 0)
        return -1;
    struct buffer_plan plan =
        buffer_plan_make(config->budget.ring_bytes, (unsigned)sysconf(_SC_NPROCESSORS_ONLN), cpu_rings_allowance());
    sampler->table = thread_table_new(config, plan.thread_ring_bytes, error);
    if (!sampler->table || set_up_source(sampler, PROFILE_CPU, &plan, error) < 0 ||
        set_up_source(sampler, PROFILE_ALLOC, &plan, error) < 0)
        return -1;
    sampler->events[EVENTS_THREADS] =
        (struct event_set){.attributes = thread_table_attributes(config->profiles), .rings = sampler->table->rings};
    sampler->watcher = thread_watcher_new(sampler->context, sampler->table, error);
    return sampler->watcher ? 0 : -1;
}

struct sampler *perf_sampler_new(const struct sampler_context *context, struct error *error)
{
    static const struct sampler_ops ops = {
        .name = "perf",
        .follow = follow,
        .list_followed = list_followed,
        .attach = attach,
        .detach = detach,
        .open_window = open_window,
        .open_stream = open_stream,
        .sees_allocations = sees_allocations,
        .program_changed = program_changed,
        .program_ended = program_ended,
        .detail_changed = watch_marker,
        .tidy = tidy,
        .stop = stop,
        .destroy = destroy,
    };
    struct perf_sampler *sampler = malloc(sizeof(*sampler));
    if (!sampler) {
        error_no_memory(error);
        return NULL;
    }
    *sampler = (struct perf_sampler){.sampler = {&ops},
                                     .context = context,
                                     .markers.programs = HASH_SET_OF(uint32_t),
                                     .mutex = PTHREAD_MUTEX_INITIALIZER,
                                     .followed = HASH_SET_OF(uint32_t)};
    if (set_up(sampler, &context->config, error) == 0)
        return &sampler->sampler;
    destroy(&sampler->sampler);
    return NULL;
}

const char *perf_sampler_limits(struct sampler *sampler)
{
    return from_sampler(sampler)->access.kernel
               ? "very deep stacks are cut, and the kinds and stacks of short waits are estimated"
               : "time in the kernel has no stacks, very deep stacks are cut, and the kinds and stacks of short "
                 "waits are estimated";
}
