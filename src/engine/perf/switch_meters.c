#include "engine/perf/switch_meters.h"

/* Multiples of an empty system call, for one departure from a CPU and one arrival, as measured on x86-64 guests. */
#define RECORDS_CALLS 2.5
/* The kernel takes a thread's own events off the CPU, and puts them back. */
#define THREAD_EVENTS_CALLS 5
#define BREAKPOINT_CALLS 3

static uint64_t price_of(const struct switch_meters *meters, uint64_t count)
{
    double calls = RECORDS_CALLS + (meters->has_thread_events ? THREAD_EVENTS_CALLS : 0);
    return (uint64_t)((double)count * calls * meters->system_call_ns);
}

void switch_meters_add(struct switch_meters *meters, uint32_t pid, uint64_t count, bool has_breakpoint)
{
    struct target_cost *target = &meters->targets[pid % COST_PROCESS_SLOTS];
    *(meters->resting_since_ns ? &target->spared_ns : &target->part_ns[COST_SWITCHES]) += price_of(meters, count);
    if (has_breakpoint)
        target->marker_ns += (uint64_t)((double)count * BREAKPOINT_CALLS * meters->system_call_ns);
}

void switch_meters_add_lost(struct switch_meters *meters, uint64_t records)
{
    if (!meters->resting_since_ns)
        meters->targets[COST_IDLE_SLOT].part_ns[COST_SWITCHES] += price_of(meters, records / 2);
}

void switch_meters_add_sample(struct switch_meters *meters, uint32_t pid)
{
    meters->targets[pid % COST_PROCESS_SLOTS].cpu_samples++;
}

void switch_meters_note_rest(struct switch_meters *meters, bool rests, uint64_t now_ns)
{
    meters->rested_ns += meters->resting_since_ns ? now_ns - meters->resting_since_ns : 0;
    meters->resting_since_ns = rests ? now_ns : 0;
}

void switch_meters_read(const struct switch_meters *meters, uint64_t now_ns, struct engine_cost *cost)
{
    cost->hooked_ns = (meters->resting_since_ns ?: now_ns) - meters->rested_ns;
    cost->is_polling = meters->resting_since_ns;
    cost->hooks_ns = 0;
    for (int slot = 0; slot < COST_SLOTS; slot++) {
        cost->targets[slot] = meters->targets[slot];
        cost->hooks_ns += meters->targets[slot].part_ns[COST_SWITCHES] + meters->targets[slot].marker_ns;
    }
}
