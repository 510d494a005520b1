#include "engine/bpf/meters.h"

/* No program can time the way to itself. Like an empty system call, that way is mostly entries and returns, whose price
 * goes with the processor and its mitigations. These are multiples of such a call, as measured on x86-64 guests. */
static const double entry_calls[COST_METER_COUNT] = {
    [COST_SWITCHES] = 0.25,  /* a tracepoint */
    [COST_CPU_SAMPLES] = 15, /* a timer's interrupt */
    [COST_ALLOCATIONS] = 5,  /* a uprobe's trap */
    [COST_MARKER] = 5,
};

void meters_read(const struct shared_state *shared, double system_call_ns, struct engine_cost *cost)
{
    cost->bpf_ns = cost->hooks_ns = 0;
    for (int slot = 0; slot < COST_SLOTS; slot++) {
        for (int part = 0; part < COST_METER_COUNT; part++) {
            uint64_t ns = __atomic_load_n(&shared->meters[slot][part].ns, __ATOMIC_RELAXED);
            uint64_t entries = __atomic_load_n(&shared->meters[slot][part].entries, __ATOMIC_RELAXED);
            uint64_t entry_ns = entries * (uint64_t)(entry_calls[part] * system_call_ns);
            cost->bpf_ns += ns;
            cost->hooks_ns += entry_ns;
            struct target_cost *target = &cost->targets[slot];
            *(part == COST_MARKER ? &target->marker_ns : &target->part_ns[part]) = ns + entry_ns;
            if (part == COST_CPU_SAMPLES)
                target->cpu_samples = entries;
        }
    }
}
