/* A timer's interrupt also ends the sleeps that are nearly over. So a thread that sleeps in a steady rhythm falls into
 * step with a steady timer, and each sample finds it in the same place. Timers that share the rate unevenly keep
 * changing the distance between samples. */
#include "engine/bpf/cpu_clocks.h"

#include <linux/perf_event.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/macros.h"

/* Each timer adds a little noise, so there are more only where one's own period would span just a few sleeps. */
#define USUAL_TIMERS 4
#define SHORTEST_TIMER_NS (4 * NS_PER_MS)
/* The timers take at most one part in this many of the descriptors, which may be a host program's. */
#define DESCRIPTOR_PARTS 8
/* More timers leave longer gaps, and a stall needs a sample for its stack. */
#define LONGEST_GAP_NS (50 * NS_PER_MS)

/* Square roots of primes, so that no two timers' pattern repeats. */
static const double shares[MAX_CPU_TIMERS] = {3.605551, 4.123106, 3.316625, 4.358899,
                                              4.795832, 2.645751, 5.385165, 5.567764};

static unsigned wanted_timers(uint64_t period_ns)
{
    uint64_t count = USUAL_TIMERS * period_ns < SHORTEST_TIMER_NS ? MAX_CPU_TIMERS : USUAL_TIMERS;
    count = MIN(count, LONGEST_GAP_NS / period_ns);
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        count = MIN(count, limit.rlim_cur / DESCRIPTOR_PARTS / (uint64_t)MAX(1, sysconf(_SC_NPROCESSORS_ONLN)));
    return (unsigned)MAX(1, count);
}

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

/* Where a timer cannot be had, those before it take the whole rate. */
static int set_timers(struct cpu_clocks *clocks, int program_fd, uint64_t period_ns, struct error *error)
{
    unsigned wanted = wanted_timers(period_ns);
    unsigned count = MIN(clocks->count, wanted);
    while (count < wanted && cpu_hooks_attach(&clocks->timers[count], program_fd, PERF_COUNT_SW_CPU_CLOCK,
                                              timer_period(count, wanted, period_ns), count ? NULL : error) == 0)
        count++;
    detach_from(clocks, count);
    if (!count)
        return -1;
    for (unsigned i = 0; i < count; i++) {
        if (cpu_hooks_set_period(&clocks->timers[i], timer_period(i, count, period_ns), error) < 0)
            return -1;
    }
    clocks->period_ns = period_ns;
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
    if (!clocks->count || clocks->period_ns == period_ns)
        return 0;
    int program_fd = clocks->timers[0].program_fd;
    if (set_timers(clocks, program_fd, period_ns, error) == 0)
        return 0;
    set_timers(clocks, program_fd, clocks->period_ns, NULL);
    return -1;
}

void cpu_clocks_add_cpus(struct cpu_clocks *clocks)
{
    for (unsigned i = 0; i < clocks->count; i++)
        cpu_hooks_add_cpus(&clocks->timers[i]);
}
