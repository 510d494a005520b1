#include "engine/perf/marker_watches.h"

#include <linux/hw_breakpoint.h>

#include "base/arch/perf_registers.h"

/* Forked children inherit the breakpoints, so those must stay open for as long as any of them runs. */
struct watch {
    struct event_set events;
    uint64_t opened_ns;
    unsigned programs;
};

struct watched_program {
    uint32_t pid;
    struct watch *watch;
};

struct marker_watches marker_watches_make(struct perf_event_attr sampling, const struct cpu_rings *rings,
                                          bool removal_on_exec, const struct engine_config *config)
{
    sampling.type = PERF_TYPE_BREAKPOINT;
    sampling.bp_type = HW_BREAKPOINT_X;
    sampling.bp_len = ARCH_BREAKPOINT_BYTES;
    sampling.sample_period = 1;
    sampling.remove_on_exec = removal_on_exec;
    return (struct marker_watches){
        {.attributes = sampling, .rings = rings}, config, HASH_TABLE_OF(struct watched_program, pid)};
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

static void fall_back(const struct marker_watches *watches, struct program *program, const struct error *cause)
{
    log_warning(watches->config->log,
                "cannot put a breakpoint on the allocation sampler of %s: %s; showing page faults instead",
                program->comm, cause->code == ENOSPC ? "its debug registers are all in use" : cause->text);
    program->sampler_status = ALLOC_MARKER_BYPASSED;
    if (program->executable)
        program->executable->told_of_page_faults = true;
}

static struct watch *open_watch(const struct marker_watches *watches, struct program *program, uint64_t marker)
{
    struct watch *watch = malloc(sizeof(*watch));
    if (!watch)
        return NULL;
    *watch = (struct watch){.events = watches->model};
    watch->events.attributes.bp_addr = marker;
    struct error error;
    if (event_set_add_process(&watch->events, program->pid, &error) < 0) {
        event_set_close(&watch->events);
        fall_back(watches, program, &error);
    }
    watch->opened_ns = watches->config->clock->now_ns(watches->config->clock);
    return watch;
}

void marker_watches_add(struct marker_watches *watches, struct program *program)
{
    bool is_due = program->end_ns == PROGRAM_RUNNING && program->detail != DETAIL_NONE &&
                  !hash_table_find(&watches->programs, &program->pid);
    uint64_t marker = is_due ? find_marker(program) : 0;
    if (!marker)
        return;
    struct watch *watch = inherited_watch(watches, program, marker);
    struct watched_program *watched = hash_table_insert(&watches->programs, &program->pid, NULL);
    if (!watched)
        return;
    watched->watch = watch ? watch : open_watch(watches, program, marker);
    if (watched->watch)
        watched->watch->programs++;
    else
        hash_table_remove(&watches->programs, watched);
}

static void drop(struct marker_watches *watches, struct watched_program *watched)
{
    struct watch *watch = watched->watch;
    hash_table_remove(&watches->programs, watched);
    if (--watch->programs)
        return;
    event_set_close(&watch->events);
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
