#include "engine/perf/marker_watches.h"

#include <linux/hw_breakpoint.h>

#include "base/arch/perf_registers.h"
#include "engine/perf/event_budget.h"

/* Reused PIDs can make a loop of parents. */
#define MAX_ANCESTORS 32
#define LONGEST_FORK_NS (250 * NS_PER_MS)

/* Forked children inherit the breakpoints, so those must stay open for as long as any of them runs. */
struct watch {
    struct event_set events;
    uint64_t opened_ns;
    size_t possible_forks; /* that were under way then: one for each thread */
    unsigned programs;
    size_t breakpoints;
};

struct watched_program {
    uint32_t pid;
    struct watch *watch;
    struct program *program; /* held */
};

struct marker_watches marker_watches_make(struct perf_event_attr sampling, const struct cpu_rings *rings,
                                          const struct perf_access *access, const struct engine_config *config)
{
    sampling.type = PERF_TYPE_BREAKPOINT;
    sampling.bp_type = HW_BREAKPOINT_X;
    sampling.bp_len = ARCH_BREAKPOINT_BYTES;
    sampling.sample_period = 1;
    sampling.remove_on_exec = access->removal_on_exec;
    return (struct marker_watches){.model = {.attributes = sampling, .rings = rings},
                                   .config = config,
                                   .programs = HASH_TABLE_OF(struct watched_program, pid),
                                   .max_breakpoints = event_budget_breakpoints(&config->budget, access)};
}

static uint64_t find_marker(const struct program *program)
{
    for (size_t i = 0; program->alloc_state && i < program->space.current.count; i++) {
        const struct mapping *mapping = &program->space.current.items[i];
        if (mapping->module->alloc_marker && mapping->bias + mapping->module->alloc_state == program->alloc_state)
            return mapping->bias + mapping->module->alloc_marker;
    }
    return 0;
}

static struct watch *inherited_watch(const struct marker_watches *watches, const struct program *program,
                                     uint64_t marker)
{
    const struct watched_program *parent =
        program->forked ? hash_table_find(&watches->programs, &program->parent_pid) : NULL;
    return parent && parent->watch->events.attributes.bp_addr == marker && parent->watch->opened_ns < program->start_ns
               ? parent->watch
               : NULL;
}

/* A fork copies the events at its start, and is reported at its end. A second breakpoint costs less than having none.
 */
static bool may_have_missed(struct watch *inherited, const struct program *program)
{
    if (!inherited->possible_forks || program->start_ns > inherited->opened_ns + LONGEST_FORK_NS)
        return false;
    inherited->possible_forks--;
    return true;
}

static void explain(const struct marker_watches *watches, const struct program *program, const struct error *cause)
{
    log_warning(watches->config->log,
                "cannot keep a breakpoint on the allocation sampler of %s (%u): %s; showing page faults instead",
                program->comm, program->pid,
                cause->code == ENOSPC ? "its debug registers are all in use" : cause->text);
}

static int check_room(const struct marker_watches *watches, size_t breakpoints, struct error *error)
{
    if (breakpoints <= watches->max_breakpoints)
        return 0;
    return error_set(error, "with one for each thread on each CPU there would be %zu in all, and the limit is %zu",
                     breakpoints, watches->max_breakpoints);
}

static size_t breakpoints_for(const struct marker_watches *watches, const struct program *program)
{
    return event_budget_threads_of(program->pid) * cpu_rings_ready(watches->model.rings);
}

static void fall_back(struct program *program)
{
    program->sampler_is_unprobed = true;
}

static struct watch *open_watch(struct marker_watches *watches, struct program *program, uint64_t marker,
                                struct watch *inherited)
{
    struct watch *watch = malloc(sizeof(*watch));
    if (!watch)
        return inherited;
    *watch = (struct watch){.events = watches->model};
    watch->events.attributes.bp_addr = marker;
    struct error error;
    size_t breakpoints = breakpoints_for(watches, program);
    if (check_room(watches, watches->breakpoints + breakpoints, &error) < 0 ||
        event_set_add_process(&watch->events, program->pid, &error) < 0) {
        event_set_close(&watch->events);
        if (inherited) {
            free(watch);
            return inherited;
        }
        explain(watches, program, &error);
        fall_back(program);
    } else {
        watch->breakpoints = breakpoints;
        watches->breakpoints += breakpoints;
        watch->possible_forks = event_budget_threads_of(program->pid);
    }
    watch->opened_ns = watches->config->clock->now_ns(watches->config->clock);
    return watch;
}

void marker_watches_add(struct marker_watches *watches, struct program *program)
{
    bool is_due = program->end_ns == PROGRAM_RUNNING && program->detail != DETAIL_NONE &&
                  program->sampler_status != ALLOC_MARKER_BYPASSED && !program->sampler_is_unprobed &&
                  !hash_table_find(&watches->programs, &program->pid);
    uint64_t marker = is_due ? find_marker(program) : 0;
    if (!marker)
        return;
    struct watch *watch = inherited_watch(watches, program, marker);
    struct watched_program *watched = hash_table_insert(&watches->programs, &program->pid, NULL);
    if (!watched)
        return;
    watched->watch = watch && !may_have_missed(watch, program) ? watch : open_watch(watches, program, marker, watch);
    if (!watched->watch) {
        hash_table_remove(&watches->programs, watched);
        return;
    }
    /* Its parent has lost the breakpoints, so there were none to inherit. */
    if (watched->watch == watch && !watch->events.fds.count)
        fall_back(program);
    watched->watch->programs++;
    watched->program = program_hold(program);
}

static void close_watch(struct marker_watches *watches, struct watch *watch)
{
    event_set_close(&watch->events);
    watches->breakpoints -= watch->breakpoints;
    watch->breakpoints = 0;
}

/* A program holds the breakpoints of its ancestors too, back to the last exec that removed any. */
static void count_held(struct marker_watches *watches, struct process_table *table, struct program *program)
{
    size_t breakpoints = 0;
    const struct watch *counted = NULL;
    struct program *holder = program_hold(program);
    for (int depth = 0; holder && depth < MAX_ANCESTORS; depth++) {
        const struct watched_program *watched = hash_table_find(&watches->programs, &holder->pid);
        if (watched && watched->watch != counted && watched->watch->events.fds.count) {
            breakpoints = breakpoints ? breakpoints : breakpoints_for(watches, program);
            watched->watch->breakpoints += breakpoints;
            watches->breakpoints += breakpoints;
            counted = watched->watch;
        }
        bool inherits = holder->forked || !watches->model.attributes.remove_on_exec;
        struct program *parent = inherits ? process_table_find(table, holder->parent_pid, holder->start_ns) : NULL;
        program_release(holder);
        holder = parent;
    }
    program_release(holder);
}

static struct watched_program *watched_at(const struct marker_watches *watches, size_t index)
{
    return hash_table_at(&watches->programs, index);
}

static void end_largest(struct marker_watches *watches, const struct error *cause)
{
    struct watched_program *largest = watched_at(watches, 0);
    for (size_t i = 1; i < watches->programs.count; i++) {
        if (watched_at(watches, i)->watch->breakpoints > largest->watch->breakpoints)
            largest = watched_at(watches, i);
    }
    explain(watches, largest->program, cause);
    close_watch(watches, largest->watch);
    for (size_t i = 0; i < watches->programs.count; i++) {
        if (watched_at(watches, i)->watch == largest->watch)
            fall_back(watched_at(watches, i)->program);
    }
}

void marker_watches_review(struct marker_watches *watches, struct process_table *table, const program_list *programs)
{
    watches->breakpoints = 0;
    for (size_t i = 0; i < watches->programs.count; i++)
        watched_at(watches, i)->watch->breakpoints = 0;
    for (size_t i = 0; watches->programs.count && i < programs->count; i++) {
        if (programs->items[i]->end_ns == PROGRAM_RUNNING)
            count_held(watches, table, programs->items[i]);
    }
    for (struct error cause; check_room(watches, watches->breakpoints, &cause) < 0;)
        end_largest(watches, &cause);
}

static void drop(struct marker_watches *watches, struct watched_program *watched)
{
    struct watch *watch = watched->watch;
    program_release(watched->program);
    hash_table_remove(&watches->programs, watched);
    if (--watch->programs)
        return;
    close_watch(watches, watch);
    free(watch);
}

void marker_watches_remove(struct marker_watches *watches, const struct program *program)
{
    struct watched_program *watched = hash_table_find(&watches->programs, &program->pid);
    if (watched)
        drop(watches, watched);
}

void marker_watches_clear(struct marker_watches *watches)
{
    while (watches->programs.count)
        drop(watches, hash_table_at(&watches->programs, 0));
    hash_table_clear(&watches->programs);
}
