#include "engine/bpf/bpf_sampler.h"

#include <bpf/bpf.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "engine/bpf/bpf_stream.h"
#include "engine/bpf/cpu_clocks.h"
#include "engine/bpf/heap_probes.h"
#include "engine/bpf/kernel_memory.h"
#include "engine/bpf/kernel_runtimes.h"
#include "engine/bpf/marker_probes.h"
#include "engine/bpf/meters.h"
#include "engine/bpf/moved_pids.h"
#include "engine/bpf/process_alarm.h"
#include "engine/bpf/wait_hooks.h"
#include "engine/cpu_count_lag.h"
#include "engine/page_fault_period.h"
#include "perf_event/perf_ring.h"
#include "symbol/kernel_source.h"
#include "symbol/symbolizer.h"

/* Stacks a second for each class of waits, as multiples of the CPU frequency: on the machine, and at least on a CPU. */
#define WAIT_STACKS_IN_ALL 20
#define WAIT_STACKS_ON_A_CPU 2

struct bpf_sampler {
    struct sampler sampler;
    struct bpf_shared_parts parts;
    struct marker_probes *probes;
    struct kernel_runtimes *runtimes;
    unsigned cpu_count;
    unsigned attached;
    int fork_hook;
    int exit_hook;
    int move_hook;
    uint64_t moves_taken;
    struct process_alarm *alarm;
    struct wait_hooks *wait_hooks;
    double system_call_ns;
    struct cpu_hooks page_faults;
    uint64_t cpu_period_ns;
    struct cpu_clocks clocks;
    struct kernel_memory memory;
};

static struct bpf_sampler *from_sampler(struct sampler *sampler)
{
    return CONTAINER_OF(sampler, struct bpf_sampler, sampler);
}

struct pid_listing {
    pid_list *pids;
    bool out_of_memory;
};

static size_t take_pids(void *context, const uint8_t *bytes, size_t count)
{
    struct pid_listing *listing = context;
    const uint32_t *pids = (const uint32_t *)bytes;
    for (size_t i = 0; i < count / sizeof(*pids); i++) {
        if (pids[i] && !(i && pids[i] == pids[i - 1]) && !array_push(listing->pids, pids[i]))
            listing->out_of_memory = true;
    }
    return count - count % sizeof(*pids);
}

static int list_followed(struct sampler *base, pid_list *pids, struct error *error)
{
    struct pid_listing listing = {pids, false};
    if (loaded_object_iterate(PROGRAM_FD(&from_sampler(base)->parts.loaded, mark_threads), 0, take_pids, &listing,
                              error) < 0)
        return -1;
    return listing.out_of_memory ? error_no_memory(error) : 0;
}

static int follow(struct sampler *base, const pid_t *pids, size_t count, struct error *error)
{
    const struct loaded_object *loaded = &from_sampler(base)->parts.loaded;
    if (!pids)
        loaded->shared->follow_all = true;
    int status = 0;
    for (size_t i = 0; pids && status == 0 && i < count; i++) {
        int code = -bpf_map_update_elem(MAP_FD(loaded, roots), &pids[i], &pids[i], BPF_ANY);
        status = code ? error_set_errno(error, code, "cannot follow PID %d", pids[i]) : 0;
    }
    /* The second pass finds a child that was born behind the first, before its parent was marked. */
    for (int pass = 0; status == 0 && pass < 2; pass++)
        status = loaded_object_iterate(PROGRAM_FD(loaded, mark_threads), 0, NULL, NULL, error);
    for (size_t i = 0; pids && i < count; i++)
        bpf_map_delete_elem(MAP_FD(loaded, roots), &pids[i]);
    return status;
}

static int attach(struct sampler *base, enum profile_kind kind, struct error *error)
{
    struct bpf_sampler *sampler = from_sampler(base);
    const struct loaded_object *loaded = &sampler->parts.loaded;
    const struct engine_config *config = &sampler->parts.context->config;
    if (!(config->profiles & PROFILE_BIT(kind)))
        return error_set(error, "the %s profile was not asked for at the start", profile_formats[kind].name);
    if (PROFILE_BIT(kind) & PROFILES_WITH_TOTALS && sampler->exit_hook < 0 &&
        (sampler->exit_hook = loaded_object_attach(PROGRAM_FD(loaded, on_thread_exit), "the end of threads", error)) <
            0)
        return -1;
    int status;
    if (kind == PROFILE_CPU) {
        status = cpu_clocks_attach(&sampler->clocks, PROGRAM_FD(loaded, on_perf_event), sampler->cpu_period_ns, error);
    } else if (kind == PROFILE_ALLOC) {
        status = cpu_hooks_attach(&sampler->page_faults, PROGRAM_FD(loaded, on_perf_event), PERF_COUNT_SW_PAGE_FAULTS,
                                  loaded->shared->page_fault_period, error);
        marker_probes_enable(sampler->probes, status == 0);
        heap_probes_enable(sampler->parts.heaps, status == 0);
    } else {
        status = wait_hooks_attach(sampler->wait_hooks, error);
    }
    if (status == 0)
        sampler->attached |= PROFILE_BIT(kind);
    return status;
}

static void detach(struct sampler *base, enum profile_kind kind)
{
    struct bpf_sampler *sampler = from_sampler(base);
    sampler->attached &= ~PROFILE_BIT(kind);
    if (kind == PROFILE_CPU) {
        cpu_clocks_detach(&sampler->clocks);
    } else if (kind == PROFILE_ALLOC) {
        heap_probes_enable(sampler->parts.heaps, false);
        marker_probes_enable(sampler->probes, false);
        cpu_hooks_detach(&sampler->page_faults);
    } else if (!(sampler->attached & PROFILES_OF_WAITS)) {
        wait_hooks_detach(sampler->wait_hooks);
    }
    if (!(sampler->attached & PROFILES_WITH_TOTALS))
        file_close(&sampler->exit_hook);
}

static int set_frequency(struct sampler *base, uint32_t frequency_hz, struct error *error)
{
    struct bpf_sampler *sampler = from_sampler(base);
    if (cpu_clocks_set_period(&sampler->clocks, NS_PER_S / frequency_hz, error) < 0)
        return -1;
    sampler->cpu_period_ns = NS_PER_S / frequency_hz;
    return 0;
}

static void open_window(struct sampler *base, const struct window *window)
{
    struct bpf_sampler *sampler = from_sampler(base);
    struct shared_state *shared = sampler->parts.loaded.shared;
    const struct window_plan *previous = &shared->plans[shared->plan_index % ARRAY_LENGTH(shared->plans)];
    uint64_t frequency_hz = window->frequency_hz ? window->frequency_hz : sampler->parts.context->config.frequency_hz;
    uint64_t wait_stacks =
        MAX(WAIT_STACKS_IN_ALL * frequency_hz / sampler->cpu_count, WAIT_STACKS_ON_A_CPU * frequency_hz);
    bool starts_tracking = window->profiles & PROFILES_OF_WAITS && !(previous->profiles & PROFILES_OF_WAITS);
    struct window_bounds bounds = window_bounds_next(plan_bounds(previous), window->start_ns);
    struct window_plan plan = {
        .start_ns = window->start_ns,
        .previous_start_ns = previous->start_ns,
        .end_ns = window->end_ns,
        .tracking_since_ns = starts_tracking ? window->start_ns : previous->tracking_since_ns,
        .cpu_period_ns = NS_PER_S / frequency_hz,
        .wait_interval_ns = NS_PER_S / wait_stacks,
        .profiles = window->profiles,
        .previous_profiles = previous->profiles,
        .number = bounds.number,
        .slot = bounds.slot,
    };
    shared->wall_offset_ns = clock_wall_offset_ns(sampler->parts.context->config.clock);
    shared->plans[(shared->plan_index + 1) % ARRAY_LENGTH(shared->plans)] = plan;
    __atomic_store_n(&shared->plan_index, shared->plan_index + 1, __ATOMIC_SEQ_CST);
    if (starts_tracking)
        wait_hooks_start_tracking(sampler->wait_hooks);
    kernel_memory_count_missed(&sampler->parts.loaded, &sampler->parts.context->config);
}

static bool read_cost(struct sampler *base, struct engine_cost *cost)
{
    struct bpf_sampler *sampler = from_sampler(base);
    meters_read(sampler->parts.loaded.shared, sampler->system_call_ns, cost);
    wait_hooks_read_cost(sampler->wait_hooks, cost);
    return true;
}

static void set_rates(struct sampler *base, const struct rates *rates)
{
    struct bpf_sampler *sampler = from_sampler(base);
    wait_hooks_set_share(sampler->wait_hooks, rates->of[COST_SWITCHES]);
    sampler->parts.loaded.shared->wait_stack_spacing = (uint64_t)(SPACING_ONE / rates->of[COST_WAIT_STACKS]);
    sampler->parts.loaded.shared->page_fault_thinning = (uint64_t)(1 / rates->of[COST_ALLOCATIONS] + 0.5);
    heap_probes_set_rate(sampler->parts.heaps, rates->of[COST_ALLOCATIONS]);
}

static struct stream *open_stream(struct sampler *base, enum profile_kind kind, struct error *error)
{
    return bpf_stream_new(&from_sampler(base)->parts, kind, error);
}

static void sampler_mapped(struct sampler *base, struct file_viewer viewer, const struct mapping_report *report,
                           struct module *module UNUSED)
{
    marker_probes_add(from_sampler(base)->probes, viewer, report);
}

static void program_changed(struct sampler *base, struct program *program)
{
    struct bpf_sampler *sampler = from_sampler(base);
    kernel_mappings_update(sampler->parts.mappings, program);
    marker_probes_review(sampler->probes, program);
}

static void runtime_changed(struct sampler *base, struct program *program)
{
    kernel_runtimes_update(from_sampler(base)->runtimes, program);
    heap_probes_update(from_sampler(base)->parts.heaps, program);
}

static void await_runtimes(struct sampler *base)
{
    kernel_runtimes_wait(from_sampler(base)->runtimes);
    heap_probes_wait(from_sampler(base)->parts.heaps);
}

static void program_ended(struct sampler *base, struct program *program)
{
    kernel_runtimes_forget(from_sampler(base)->runtimes, program);
    heap_probes_update(from_sampler(base)->parts.heaps, program);
    kernel_mappings_forget(from_sampler(base)->parts.mappings, program);
    marker_probes_review(from_sampler(base)->probes, program);
}

static void module_evicted(struct sampler *base, struct module *module)
{
    kernel_rules_forget(from_sampler(base)->parts.rules, module);
}

static size_t count_changes(void *changes, const uint8_t *bytes UNUSED, size_t count)
{
    *(size_t *)changes += count;
    return count;
}

static void detail_changed(struct sampler *base, struct program *program)
{
    enum {
        MAX_PASSES = 4
    };
    struct bpf_sampler *sampler = from_sampler(base);
    const struct loaded_object *loaded = &sampler->parts.loaded;
    heap_probes_update(sampler->parts.heaps, program);
    loaded->shared->wanted_detail = program->detail;
    /* A thread that starts during a pass may have copied the old detail. */
    struct error error;
    size_t changes = 1;
    for (int pass = 0; changes && pass < MAX_PASSES; pass++) {
        changes = 0;
        if (loaded_object_iterate(PROGRAM_FD(loaded, set_detail), program->pid, count_changes, &changes, &error) < 0)
            log_warning(sampler->parts.context->config.log, "%s", error.text);
    }
}

static bool take_moved(struct sampler *base, pid_list *pids)
{
    struct bpf_sampler *sampler = from_sampler(base);
    return moved_pids_take(sampler->parts.loaded.shared, &sampler->moves_taken, pids);
}

static int set_alarm(struct sampler *base)
{
    return process_alarm_set(from_sampler(base)->alarm);
}

static void tidy(struct sampler *base, const program_list *programs)
{
    struct bpf_sampler *sampler = from_sampler(base);
    marker_probes_sweep(sampler->probes, programs);
    cpu_hooks_add_cpus(&sampler->page_faults);
    cpu_clocks_add_cpus(&sampler->clocks);
    sampler->memory.runtime_map_bytes = kernel_runtimes_map_bytes(sampler->runtimes);
    sampler->memory.events_on_a_cpu = sampler->clocks.count + (sampler->page_faults.cpus != NULL);
    kernel_memory_update(&sampler->memory, &sampler->parts.loaded, &sampler->parts.context->config);
}

static bool sees_allocations(struct sampler *base)
{
    return !marker_probes_failed(from_sampler(base)->probes);
}

static void stop(struct sampler *base)
{
    heap_probes_stop(from_sampler(base)->parts.heaps);
}

static void destroy(struct sampler *base)
{
    struct bpf_sampler *sampler = from_sampler(base);
    cpu_clocks_detach(&sampler->clocks);
    cpu_hooks_detach(&sampler->page_faults);
    wait_hooks_free(sampler->wait_hooks);
    process_alarm_free(sampler->alarm);
    file_close(&sampler->move_hook);
    file_close(&sampler->exit_hook);
    file_close(&sampler->fork_hook);
    kernel_exits_free(sampler->parts.exits);
    exit_log_free(sampler->parts.exit_log);
    heap_probes_free(sampler->parts.heaps);
    marker_probes_free(sampler->probes);
    kernel_runtimes_free(sampler->runtimes);
    kernel_mappings_free(sampler->parts.mappings);
    kernel_rules_free(sampler->parts.rules);
    loaded_object_close(&sampler->parts.loaded);
    free(sampler);
}

static int set_up(struct bpf_sampler *sampler, const struct engine_config *config, struct error *error)
{
    struct loaded_object *loaded = &sampler->parts.loaded;
    if (loaded_object_open(loaded, config, error) < 0)
        return -1;
    kernel_source_use_program(symbolizer_kernel_source(config->symbolizer), PROGRAM_FD(loaded, name_address));
    loaded->shared->page_fault_period = page_fault_period(config->alloc_interval_bytes);
    loaded->shared->count_lag_ns = cpu_count_lag_ns();
    loaded->shared->wait_stack_spacing = SPACING_ONE;
    loaded->shared->tick_ns = clock_tick_ns();
    loaded->shared->plans[0].end_ns = CLOCK_NEVER;
    kernel_memory_update(&sampler->memory, loaded, config);
    sampler->parts.rules = kernel_rules_new(loaded, config->counters);
    sampler->parts.mappings = kernel_mappings_new(loaded);
    sampler->runtimes = kernel_runtimes_new(loaded, config);
    sampler->probes = marker_probes_new(PROGRAM_FD(loaded, on_alloc_marker), config->log);
    sampler->parts.heaps = heap_probes_new(loaded, config);
    sampler->wait_hooks = wait_hooks_new(loaded, config);
    sampler->parts.exit_log = exit_log_new(&config->budget);
    sampler->parts.exits = kernel_exits_new(loaded, sampler->parts.exit_log);
    if (!sampler->parts.rules || !sampler->parts.mappings || !sampler->runtimes || !sampler->probes ||
        !sampler->parts.heaps || !sampler->wait_hooks || !sampler->parts.exit_log || !sampler->parts.exits)
        return error_no_memory(error);
    if (config->command) {
        kernel_runtimes_expect(sampler->runtimes, config->command);
        heap_probes_expect(sampler->parts.heaps, config->command);
    }
    if (config->shim_path)
        marker_probes_add_own(sampler->probes, config->shim_path);
    sampler->fork_hook = loaded_object_attach(PROGRAM_FD(loaded, on_fork), "the start of threads", error);
    if (sampler->fork_hook >= 0)
        sampler->move_hook = loaded_object_attach(PROGRAM_FD(loaded, on_cgroup_move), "moves between cgroups", error);
    if (sampler->move_hook >= 0)
        sampler->alarm = process_alarm_new(loaded, error);
    return sampler->alarm ? 0 : -1;
}

struct sampler *bpf_sampler_new(const struct sampler_context *context, struct error *error)
{
    static const struct sampler_ops ops = {
        .name = "bpf",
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
        .tracking.sampler_mapped = sampler_mapped,
        .tracking.program_changed = program_changed,
        .tracking.program_ended = program_ended,
        .tracking.module_evicted = module_evicted,
        .tracking.detail_changed = detail_changed,
        .tracking.runtime_changed = runtime_changed,
        .await_runtimes = await_runtimes,
        .tracking.take_moved = take_moved,
        .tracking.set_alarm = set_alarm,
        .tracking.tidy = tidy,
        .stop = stop,
        .destroy = destroy,
    };
    struct bpf_sampler *sampler = malloc(sizeof(*sampler));
    if (!sampler) {
        error_no_memory(error);
        return NULL;
    }
    *sampler = (struct bpf_sampler){.sampler = {&ops},
                                    .parts.context = context,
                                    .cpu_count = cpu_census_take().online,
                                    .fork_hook = -1,
                                    .exit_hook = -1,
                                    .move_hook = -1,
                                    .system_call_ns = clock_system_call_ns(),
                                    .cpu_period_ns = NS_PER_S / context->config.frequency_hz};
    if (set_up(sampler, &context->config, error) == 0)
        return &sampler->sampler;
    destroy(&sampler->sampler);
    return NULL;
}
