#include "engine/perf/perf_sampler.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "engine/page_fault_period.h"
#include "engine/perf/access.h"
#include "engine/perf/buffer_plan.h"
#include "engine/perf/event_budget.h"
#include "engine/perf/marker_watches.h"
#include "engine/perf/sample_record.h"
#include "engine/perf/sample_stream.h"
#include "engine/perf/targets.h"
#include "engine/perf/thread_poller.h"
#include "engine/perf/wait_stream.h"
#include "perf_event/cpu_presence.h"

/* Samples that name a thread can still be in a buffer for a while after its exit. */
#define LINGER_NS NS_PER_S
#define MANY_EXITS 20
#define TRACKER_RING_BYTES (32 * KIB)
/* Shares of one CPU: the ticks' polls, and those of each thread at the ends of windows. */
#define POLLING_CPUS 0.002
#define POLLING_CPUS_PER_THREAD 3e-6

struct perf_sampler {
    struct sampler sampler;
    const struct sampler_context *context;
    struct perf_access access;
    struct thread_table *table;
    struct thread_watcher *watcher;
    struct sample_source sources[EVENTS_THREADS];
    struct marker_watches markers;
    bool can_rest;
    atomic_bool should_rest;
    bool told_of_breakpoints;
    bool told_of_memory;
    unsigned exits_with_page_faults;
    char limits[320];
    struct targets targets;
};

static struct perf_sampler *from_sampler(struct sampler *sampler)
{
    return CONTAINER_OF(sampler, struct perf_sampler, sampler);
}

static uint64_t now_ns(const struct perf_sampler *sampler)
{
    return sampler->context->config.clock->now_ns(sampler->context->config.clock);
}

/* Threads that start later inherit their events unasked, so all that is left is to count them and say so. */
static void report_memory(struct perf_sampler *sampler)
{
    const struct engine_config *config = &sampler->context->config;
    pthread_mutex_lock(&sampler->table->mutex);
    size_t threads = thread_table_count_live(sampler->table);
    pthread_mutex_unlock(&sampler->table->mutex);
    size_t events = threads * targets_events_per_thread(&sampler->targets, sampler->targets.attached);
    memory_guard_set_kernel_bytes(config->memory_guard, event_budget_bytes(events + sampler->markers.breakpoints));

    struct error excess;
    bool is_over = event_budget_check(&config->budget, threads, events, &excess) < 0;
    if (is_over && !sampler->told_of_memory)
        log_warning(config->log, "%s", excess.text);
    sampler->told_of_memory = is_over;
}

static int follow(struct sampler *base, const pid_t *pids, size_t count, struct error *error)
{
    struct perf_sampler *sampler = from_sampler(base);
    int status = pids ? 0 : perf_access_check_node(&sampler->access, error);
    for (size_t i = 0; pids && status == 0 && i < count; i++)
        status = perf_access_check_process((uint32_t)pids[i], error);
    if (status < 0)
        return -1;

    status = targets_add(&sampler->targets, pids, count, error);
    return status;
}

static int list_followed(struct sampler *base, pid_list *pids, struct error *error)
{
    struct perf_sampler *sampler = from_sampler(base);
    id_list found = {0};
    bool listed = targets_list(&sampler->targets, &found);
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
    if (!(sampler->targets.attached & PROFILE_BIT(PROFILE_ALLOC)))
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

static int attach(struct sampler *base, enum profile_kind kind, struct error *error)
{
    struct perf_sampler *sampler = from_sampler(base);
    if (!(sampler->context->config.profiles & PROFILE_BIT(kind)))
        return error_set(error, "the %s profile was not asked for at the start", profile_formats[kind].name);
    if (sampler->targets.attached & PROFILE_BIT(kind))
        return 0;
    int status = targets_attach(&sampler->targets, sampler->targets.attached | PROFILE_BIT(kind), error);
    if (status == 0 && kind == PROFILE_ALLOC)
        watch_all_markers(sampler);
    return status;
}

static void detach(struct sampler *base, enum profile_kind kind)
{
    struct perf_sampler *sampler = from_sampler(base);
    targets_attach(&sampler->targets, sampler->targets.attached & ~PROFILE_BIT(kind), NULL);
    if (kind == PROFILE_ALLOC)
        marker_watches_clear(&sampler->markers);
}

static void open_window(struct sampler *base, const struct window *window)
{
    struct perf_sampler *sampler = from_sampler(base);
    pthread_mutex_lock(&sampler->table->mutex);
    thread_table_open_window(sampler->table, window);
    pthread_mutex_unlock(&sampler->table->mutex);
    thread_watcher_nudge(sampler->watcher);
}

static int set_frequency(struct sampler *base, uint32_t frequency_hz, struct error *error)
{
    struct perf_sampler *sampler = from_sampler(base);
    int status = targets_set_cpu_period(&sampler->targets, NS_PER_S / frequency_hz, error);
    if (status == 0)
        sampler->sources[PROFILE_CPU].period = NS_PER_S / frequency_hz;
    return status;
}

static bool read_cost(struct sampler *base, struct engine_cost *cost)
{
    struct perf_sampler *sampler = from_sampler(base);
    struct thread_table *table = sampler->table;
    cost->snapshots_ns = thread_watcher_snapshots_ns(sampler->watcher);
    pthread_mutex_lock(&table->mutex);
    switch_meters_read(&table->meters, now_ns(sampler), cost);
    cost->polling_cpus =
        sampler->can_rest ? POLLING_CPUS + POLLING_CPUS_PER_THREAD * (double)table->threads.count : HUGE_VAL;
    pthread_mutex_unlock(&table->mutex);
    return false;
}

static void set_rates(struct sampler *base, const struct rates *rates)
{
    thread_watcher_set_rate(from_sampler(base)->watcher, rates->of[COST_WAIT_STACKS]);
    from_sampler(base)->should_rest = rates->of[COST_SWITCHES] < 1;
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
    targets_note_change(&sampler->targets, program);
    watch_marker(base, program);
}

static void program_ended(struct sampler *base, struct program *program)
{
    struct perf_sampler *sampler = from_sampler(base);
    targets_note_end(&sampler->targets, program);
    marker_watches_remove(&sampler->markers, program);
    bool had_page_faults =
        sampler->targets.attached & PROFILE_BIT(PROFILE_ALLOC) && !targets_are_node_wide(&sampler->targets) &&
        (!program->alloc_state || program->sampler_status == ALLOC_MARKER_BYPASSED || !sampler->access.breakpoints);
    if (had_page_faults && program->exited && program->start_ns && ++sampler->exits_with_page_faults == MANY_EXITS)
        sampler->sources[PROFILE_ALLOC].many_exits_ns = program->end_ns;
}

static void tidy(struct sampler *base, const program_list *programs)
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
    int status = targets_review(&sampler->targets, programs, has_new_cpus, is_stale, &error);
    if (status < 0 || targets_set_resting(&sampler->targets, sampler->should_rest, &error) < 0)
        log_warning(sampler->context->config.log, "%s", error.text);
    if (has_new_cpus)
        watch_all_markers(sampler);
    marker_watches_review(&sampler->markers, tracker_processes(sampler->context->tracker), programs);
    report_memory(sampler);
}

static void stop(struct sampler *base)
{
    thread_watcher_free(from_sampler(base)->watcher);
    from_sampler(base)->watcher = NULL;
}

static void free_buffers(struct perf_sampler *sampler)
{
    for (int kind = 0; kind < EVENTS_THREADS; kind++) {
        cpu_rings_free(sampler->sources[kind].rings);
        sampler->sources[kind].rings = NULL;
    }
    thread_table_free(sampler->table);
    sampler->table = NULL;
}

static void destroy(struct sampler *base)
{
    struct perf_sampler *sampler = from_sampler(base);
    stop(base);
    marker_watches_clear(&sampler->markers);
    targets_clear(&sampler->targets);
    free_buffers(sampler);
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
    source->misses_kernel = !sampler->access.kernel;
    source->period = is_cpu ? NS_PER_S / config->frequency_hz : page_fault_period(config->alloc_interval_bytes);
    source->rings = cpu_rings_new(&(struct cpu_rings_config){.ring_bytes = plan->sample_ring_bytes[kind],
                                                             .min_ring_bytes = 4 * (size_t)plan->stack_bytes[kind],
                                                             .is_planned = true,
                                                             .has_ids = true,
                                                             .usage = memory_guard_perf_usage(config->memory_guard)},
                                  error);
    struct perf_event_attr attributes = perf_sample_attributes(plan->stack_bytes[kind], is_cpu, sampler->access.kernel);
    if (!is_cpu)
        sampler->markers = marker_watches_make(attributes, source->rings, &sampler->access, config);
    attributes.type = PERF_TYPE_SOFTWARE;
    attributes.config = is_cpu ? PERF_COUNT_SW_CPU_CLOCK : PERF_COUNT_SW_PAGE_FAULTS;
    attributes.sample_period = source->period;
    attributes.exclude_idle = 1;
    attributes.inherit_stat = !is_cpu; /* a thread's count at its exit */
    targets_describe(&sampler->targets, kind, attributes, source->rings);
    return source->rings ? 0 : -1;
}

/* All of the plan or none, with room left for the tracker's buffer. */
static int map_buffers(struct perf_sampler *sampler, const struct buffer_plan *plan, struct error *error)
{
    struct cpu_rings *spare = cpu_rings_new(
        &(struct cpu_rings_config){.ring_bytes = TRACKER_RING_BYTES, .min_ring_bytes = TRACKER_RING_BYTES}, error);
    sampler->table = spare ? thread_table_new(&sampler->context->config, plan->thread_ring_bytes, error) : NULL;
    bool is_mapped = sampler->table && set_up_source(sampler, PROFILE_CPU, plan, error) == 0 &&
                     set_up_source(sampler, PROFILE_ALLOC, plan, error) == 0;
    cpu_rings_free(spare);
    if (!is_mapped)
        free_buffers(sampler);
    return is_mapped ? 0 : -1;
}

static int set_up(struct perf_sampler *sampler, const struct engine_config *config, struct error *error)
{
    if (perf_access_probe(&sampler->access, error) < 0)
        return -1;
    sampler->can_rest = sampler->access.node && thread_poller_is_possible();
    struct buffer_plan plan = buffer_plan_make(&config->budget, cpu_census_take().online, cpu_rings_allowance());
    while (map_buffers(sampler, &plan, error) < 0) {
        if (!buffer_plan_halve(&plan))
            return -1;
    }
    targets_use_table(&sampler->targets, sampler->table);
    report_memory(sampler);
    sampler->watcher = thread_watcher_new(sampler->context, sampler->table, error);
    return sampler->watcher ? 0 : -1;
}

struct sampler *perf_sampler_new(const struct sampler_context *context, struct error *error)
{
    static const struct sampler_ops ops = {
        .name = "perf",
        .tracking.follow = follow,
        .tracking.list_followed = list_followed,
        .attach = attach,
        .detach = detach,
        .set_frequency = set_frequency,
        .open_window = open_window,
        .read_cost = read_cost,
        .set_rates = set_rates,
        .open_stream = open_stream,
        .sees_allocations = sees_allocations,
        .tracking.program_changed = program_changed,
        .tracking.program_ended = program_ended,
        .tracking.detail_changed = watch_marker,
        .tracking.tidy = tidy,
        .stop = stop,
        .destroy = destroy,
    };
    struct perf_sampler *sampler = malloc(sizeof(*sampler));
    if (!sampler) {
        error_no_memory(error);
        return NULL;
    }
    *sampler = (struct perf_sampler){.sampler = {&ops}, .context = context, .markers.programs = HASH_SET_OF(uint32_t)};
    targets_init(&sampler->targets, &context->config, &sampler->access);
    if (set_up(sampler, &context->config, error) == 0)
        return &sampler->sampler;
    destroy(&sampler->sampler);
    return NULL;
}

const char *perf_sampler_limits(struct sampler *base)
{
    struct perf_sampler *sampler = from_sampler(base);
    const struct perf_access *access = &sampler->access;
    snprintf(sampler->limits, sizeof(sampler->limits),
             "%svery deep stacks are cut, %sand the kinds and stacks of short waits are estimated",
             access->kernel ? "" : "time in the kernel has no stacks, ",
             access->breakpoints && !access->removal_on_exec
                 ? "a program below several others that have the allocation sampler may show page faults, "
                 : "");
    return sampler->limits;
}
