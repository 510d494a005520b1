/* A timer's interrupt also ends the sleeps that are nearly over. So a thread that sleeps in a steady rhythm falls into
 * step with a steady timer, and each sample finds it in the same place. Timers that share the rate unevenly keep
 * changing the distance between samples. */
#include "engine/bpf/cpu_clocks.h"

#include <linux/perf_event.h>

#include "base/macros.h"

/* More timers leave longer gaps, and a stall needs a sample for its stack. */
#define LONGEST_GAP_NS (50 * NS_PER_MS)

/* Square roots of primes, so that no two timers' pattern repeats. */
static const double shares[MAX_CPU_TIMERS] = {3.605551, 4.123106, 3.316625, 4.358899,
                                              4.795832, 2.645751, 5.385165, 5.567764};

static uint64_t timer_period(unsigned timer, unsigned count, uint64_t period_ns)
{
    double all_shares = 0;
    for (unsigned i = 0; i < count; i++)
        all_shares += shares[i];
    return (uint64_t)((double)period_ns * (all_shares / shares[timer]));
}

static void detach_from(struct cpu_clocks *clocks, unsigned first)
{
    for (unsigned i = first; i < MAX_CPU_TIMERS; i++)
        cpu_hooks_detach(&clocks->timers[i]);
    clocks->count = first;
}

static int set_timers(struct cpu_clocks *clocks, int program_fd, uint64_t period_ns, struct error *error)
{
    unsigned count = (unsigned)MAX(1, MIN(LONGEST_GAP_NS / period_ns, MAX_CPU_TIMERS));
    for (unsigned i = clocks->count; i < count; i++) {
        if (cpu_hooks_attach(&clocks->timers[i], program_fd, PERF_COUNT_SW_CPU_CLOCK, timer_period(i, count, period_ns),
                             error) < 0) {
            detach_from(clocks, clocks->count);
            return -1;
        }
    }
    detach_from(clocks, count);
    for (unsigned i = 0; i < count; i++) {
        if (cpu_hooks_set_period(&clocks->timers[i], timer_period(i, count, period_ns), error) < 0)
            return -1;
    }
    return 0;
}

int cpu_clocks_attach(struct cpu_clocks *clocks, int program_fd, uint64_t period_ns, struct error *error)
{
    return clocks->count ? 0 : set_timers(clocks, program_fd, period_ns, error);
}

void cpu_clocks_detach(struct cpu_clocks *clocks)
{
    detach_from(clocks, 0);
}

int cpu_clocks_set_period(struct cpu_clocks *clocks, uint64_t period_ns, struct error *error)
{
    return clocks->count ? set_timers(clocks, clocks->timers[0].program_fd, period_ns, error) : 0;
}

void cpu_clocks_add_cpus(struct cpu_clocks *clocks)
{
    for (unsigned i = 0; i < clocks->count; i++)
        cpu_hooks_add_cpus(&clocks->timers[i]);
}
