/*
 * How the limit is kept
 *
 * It holds for three kinds of payer:
 *
 *   the node       everything, against the time of all CPUs
 *   all targets    what runs in their threads, against their CPU time together, or one CPU's if that is more. This one
 *                  sees a server of many processes, none of which is busy.
 *   each target    the same against its own CPU time, or half a CPU's. Below that nobody waits for its CPU. The idle
 *                  task is none: it has a part in the switches of every CPU, and no CPU time.
 *
 * A payer's demand is what each part would cost it at the full rate. Its allowance is divided evenly among the parts,
 * and what one does not need goes to the others. Each rate is then the lowest that any payer asks for.
 *
 * Most of the work of Quartet's own threads follows the number of stacks, so it comes off the node's allowance, and
 * falls as that does. Some of it follows no rate: a short period, or new programs. So a part always has a small share
 * of the limit, below which a profile would suffer for no gain.
 *
 * An engine without looks unwinds in Quartet's own thread. The node then pays for CPU samples with that thread's time,
 * and for the stacks of waits with that of their snapshots. Its switch records are either on or off. Polls tell less
 * than looks do, so the records rest only where they alone would exceed the limit.
 */
#include "schedule/governor.h"

#include <math.h>
#include <stdlib.h>

#include "base/macros.h"

/* The rest is for what no clock sees, such as the targets' caches, and for the time that a new load goes unnoticed. */
#define AIM 0.6
#define LEAST_SHARE_OF_A_PART 0.125
#define BUSY_TARGET_CPUS 0.5
#define BUSY_TARGETS_CPUS 1.0
#define TARGET_MEMORY_S 2.0
/* Longer, since much of that work comes at the ends of windows. */
#define OWN_MEMORY_S 30.0

/* Resting has a price in accuracy and a cost of its own, so it has to save much. */
#define REST_BELOW 0.7
#define MOST_WHILE_RESTING 0.5
/* What looks and passes take, as a share of the limit of one CPU. */
#define COST_OF_RESTING 0.5
/* Changing between records and polls means opening every event again. */
#define SHORTEST_POLLING_NS (10 * NS_PER_S)

static const struct rates lowest_rates = {
    {[COST_SWITCHES] = 0.005, [COST_WAIT_STACKS] = 0.02, [COST_CPU_SAMPLES] = 0.001, [COST_ALLOCATIONS] = 0.05}};
/* Snapshots also tell the kinds of waits, which a tenth of them can get a third wrong. */
#define LOWEST_RATE_OF_SNAPSHOTS 0.1
#define LOWEST_UNASKED_RATE_OF_SNAPSHOTS 0.4
#define LOWEST_UNASKED_RATE_OF_POLLS 0.2

/* Nanoseconds. */
struct payer {
    double cpu;
    double parts[COST_PART_COUNT];
    double marker;
    double records; /* of switches, paid or spared */
};

struct sums {
    double time;
    double patching;                      /* of each CPU */
    double at_full_rate[COST_PART_COUNT]; /* the time, times the rate in force */
    double own[COST_PART_COUNT];          /* what Quartet's threads spend on a part, where they do its work */
    struct payer targets[COST_SLOTS];
};

struct governor {
    struct governor_config config;
    struct cost_reading last;
    struct rates rates;
    uint64_t polled_since_ns;
    struct sums recent; /* these fade */
    double own_cpus;    /* from 0, so that meeting the node's programs for the first time is not taken to last */
    struct sums window;
    struct cost cost;
};

struct governor *governor_new(struct governor_config config)
{
    struct governor *governor = calloc(1, sizeof(*governor));
    if (governor) {
        governor->config = config;
        governor->rates = FULL_RATES;
    }
    return governor;
}

void governor_free(struct governor *governor)
{
    free(governor);
}

static uint64_t own_between(const struct cost_reading *last, const struct cost_reading *now, int part)
{
    if (part == COST_WAIT_STACKS)
        return now->engine.snapshots_ns - last->engine.snapshots_ns;
    /* The thread may have ended, and the two sums are not read at one instant. */
    return part == COST_CPU_SAMPLES
               ? MIN(now->sampling_ns - MIN(last->sampling_ns, now->sampling_ns), now->threads_ns - last->threads_ns)
               : 0;
}

/* What was measured at a low rate can be given the weight of the full one. */
static void add_reading(struct sums *sums, double kept, const struct rates *divisors, const struct cost_reading *last,
                        const struct cost_reading *now)
{
    double time = (double)(now->time_ns - last->time_ns);
    sums->time = sums->time * kept + time;
    sums->patching = sums->patching * kept + (double)(now->engine.patching_ns - last->engine.patching_ns);
    for (int part = 0; part < COST_PART_COUNT; part++) {
        sums->own[part] = sums->own[part] * kept + (double)own_between(last, now, part) / divisors->of[part];
        /* The engine reads its clock a moment later, which must not pass for a rest. */
        double added = part == COST_SWITCHES && (now->rates.of[part] < 1 || now->engine.is_polling)
                           ? MIN((double)(now->engine.hooked_ns - last->engine.hooked_ns), time)
                           : time * now->rates.of[part];
        sums->at_full_rate[part] = sums->at_full_rate[part] * kept + added / divisors->of[part];
    }
    for (int slot = 0; slot < COST_SLOTS; slot++) {
        const struct target_cost *before = &last->engine.targets[slot], *after = &now->engine.targets[slot];
        struct payer *target = &sums->targets[slot];
        target->cpu = target->cpu * kept + (double)((after->cpu_samples - before->cpu_samples) * now->cpu_period_ns);
        target->marker = target->marker * kept + (double)(after->marker_ns - before->marker_ns);
        target->records = target->records * kept + (double)(after->spared_ns - before->spared_ns) +
                          (double)(after->part_ns[COST_SWITCHES] - before->part_ns[COST_SWITCHES]);
        for (int part = 0; part < COST_PART_COUNT; part++)
            target->parts[part] = target->parts[part] * kept +
                                  (double)(after->part_ns[part] - before->part_ns[part]) / divisors->of[part];
    }
}

static struct payer all_targets(const struct sums *sums)
{
    struct payer all = {0};
    for (int slot = 0; slot < COST_SLOTS; slot++) {
        all.cpu += sums->targets[slot].cpu;
        all.marker += sums->targets[slot].marker;
        all.records += sums->targets[slot].records;
        for (int part = 0; part < COST_PART_COUNT; part++)
            all.parts[part] += sums->targets[slot].parts[part];
    }
    return all;
}

static double paid_by(const struct payer *payer)
{
    double paid = payer->marker;
    for (int part = 0; part < COST_PART_COUNT; part++)
        paid += payer->parts[part];
    return paid;
}

/* The most that a part can have, if those that want less get what they want. */
static double fair_share(const double demands[COST_PART_COUNT], double allowance)
{
    double share = allowance / COST_PART_COUNT;
    for (int round = 1; round < COST_PART_COUNT; round++) {
        double left = allowance;
        int wanting = 0;
        for (int part = 0; part < COST_PART_COUNT; part++) {
            wanting += demands[part] > share;
            left -= demands[part] > share ? 0 : demands[part];
        }
        share = wanting ? left / wanting : share;
    }
    return share;
}

/* `base` is the time that the limit is a share of, and `taken` is what others cost of it. */
static void lower_for(const struct governor *governor, const struct payer *payer, double base, double taken,
                      double least_share, struct rates *rates)
{
    const struct sums *recent = &governor->recent;
    double demands[COST_PART_COUNT];
    for (int part = 0; part < COST_PART_COUNT; part++)
        demands[part] = payer->parts[part] * recent->time / MAX(recent->at_full_rate[part], 1);
    if (!governor->last.has_looks)
        demands[COST_SWITCHES] = 0;
    if (!governor->config.is_asked_for) {
        taken += demands[COST_CPU_SAMPLES];
        demands[COST_CPU_SAMPLES] = 0;
    }
    taken += payer->marker + base * recent->patching / recent->time;
    double limit = governor->config.limit * base;
    double share = MAX(fair_share(demands, limit * AIM - taken), limit * least_share);
    for (int part = 0; part < COST_PART_COUNT; part++) {
        if (demands[part] > share)
            rates->of[part] = MIN(rates->of[part], MAX(share / demands[part], lowest_rates.of[part]));
    }
}

static bool should_poll(const struct governor *governor, const struct payer *all)
{
    const struct sums *recent = &governor->recent;
    bool polls = governor->rates.of[COST_SWITCHES] < 1;
    if (polls && governor->last.time_ns < governor->polled_since_ns + SHORTEST_POLLING_NS)
        return true;
    double share = all->records / MAX(all->cpu, recent->time * BUSY_TARGETS_CPUS);
    for (int slot = 0; slot < COST_PROCESS_SLOTS; slot++) {
        const struct payer *target = &recent->targets[slot];
        share = MAX(share, target->records / MAX(target->cpu, recent->time * BUSY_TARGET_CPUS));
    }
    double margin = polls ? 0.5 : 1;
    return share > governor->config.limit * margin &&
           all->records / recent->time > 2 * governor->last.engine.polling_cpus * margin;
}

static struct rates without_looks(const struct governor *governor, const struct payer *all, struct rates rates)
{
    bool polls = should_poll(governor, all);
    rates.of[COST_SWITCHES] = !polls;
    double lowest = governor->config.is_asked_for ? LOWEST_RATE_OF_SNAPSHOTS
                    : polls                       ? LOWEST_UNASKED_RATE_OF_POLLS
                                                  : LOWEST_UNASKED_RATE_OF_SNAPSHOTS;
    rates.of[COST_WAIT_STACKS] = MAX(rates.of[COST_WAIT_STACKS], lowest);
    return rates;
}

static struct rates choose_rates(const struct governor *governor)
{
    const struct sums *recent = &governor->recent;
    struct rates rates = FULL_RATES;
    struct payer all = all_targets(recent);
    struct payer node = all;
    for (int part = 0; part < COST_PART_COUNT; part++)
        node.parts[part] += recent->own[part];
    /* Beside the kernel's cost of a part, Quartet's own threads spend as much again on what it sends them. */
    double least_share = LEAST_SHARE_OF_A_PART / (governor->last.has_looks ? 2 : 1);
    lower_for(governor, &node, recent->time * governor->last.cpu_count, recent->time * governor->own_cpus, least_share,
              &rates);
    if (all.parts[COST_SWITCHES] < COST_OF_RESTING * governor->config.limit * recent->at_full_rate[COST_SWITCHES])
        rates.of[COST_SWITCHES] = 1;
    lower_for(governor, &all, MAX(all.cpu, recent->time * BUSY_TARGETS_CPUS), 0, LEAST_SHARE_OF_A_PART, &rates);
    for (int slot = 0; slot < COST_PROCESS_SLOTS; slot++) {
        const struct payer *target = &recent->targets[slot];
        lower_for(governor, target, MAX(target->cpu, recent->time * BUSY_TARGET_CPUS), 0, LEAST_SHARE_OF_A_PART,
                  &rates);
    }
    if (!governor->last.has_looks)
        return without_looks(governor, &all, rates);
    double *hooked = &rates.of[COST_SWITCHES];
    *hooked =
        *hooked >= (governor->rates.of[COST_SWITCHES] < 1 ? 1 : REST_BELOW) ? 1 : MIN(*hooked, MOST_WHILE_RESTING);
    return rates;
}

struct rates governor_update(struct governor *governor, const struct cost_reading *reading)
{
    const struct cost_reading *last = &governor->last;
    bool counts = last->cpu_count && !reading->is_paused && reading->time_ns > last->time_ns;
    if (counts) {
        double time = (double)(reading->time_ns - last->time_ns);
        uint64_t threads_ns = reading->threads_ns - last->threads_ns, child_ns = reading->child_ns - last->child_ns;
        governor->cost.threads_ns += threads_ns;
        governor->cost.child_ns += child_ns;
        governor->cost.bpf_ns += reading->engine.bpf_ns - last->engine.bpf_ns;
        governor->cost.hooks_ns += reading->engine.hooks_ns - last->engine.hooks_ns;
        /* One CPU's part of it is in the threads' time. */
        governor->cost.hooks_ns += (reading->engine.patching_ns - last->engine.patching_ns) * (reading->cpu_count - 1);
        add_reading(&governor->window, 1, &FULL_RATES, last, reading);
        struct rates in_force = reading->rates;
        in_force.of[COST_SWITCHES] = reading->has_looks ? in_force.of[COST_SWITCHES] : 1;
        add_reading(&governor->recent, exp(-time / NS_PER_S / TARGET_MEMORY_S), &in_force, last, reading);
        double kept = exp(-time / NS_PER_S / OWN_MEMORY_S);
        uint64_t rated_ns = 0;
        for (int part = 0; part < COST_PART_COUNT; part++)
            rated_ns += own_between(last, reading, part);
        uint64_t own_ns = threads_ns - MIN(rated_ns, threads_ns) + child_ns;
        governor->own_cpus = governor->own_cpus * kept + (1 - kept) * (double)own_ns / time;
    }
    governor->last = *reading;
    if (governor->rates.of[COST_SWITCHES] >= 1)
        governor->polled_since_ns = reading->time_ns;
    if (counts && governor->config.limit > 0)
        governor->rates = choose_rates(governor);
    return governor->rates;
}

struct cost governor_cost(struct governor *governor, bool ends_window)
{
    const struct sums *window = &governor->window;
    struct cost cost = governor->cost;
    cost.limit = governor->config.limit;
    cost.rates = governor->rates;
    if (window->time > 0) {
        cost.node_share = (double)cost_total_ns(&cost) / (window->time * governor->last.cpu_count);
        struct payer all = all_targets(window);
        cost.worst_target_share = paid_by(&all) / MAX(all.cpu, window->time * BUSY_TARGETS_CPUS);
        for (int slot = 0; slot < COST_PROCESS_SLOTS; slot++) {
            const struct payer *target = &window->targets[slot];
            double share = paid_by(target) / MAX(target->cpu, window->time * BUSY_TARGET_CPUS);
            cost.worst_target_share = MAX(cost.worst_target_share, share);
        }
        cost.worst_target_share += window->patching / window->time;
        for (int part = 0; part < COST_PART_COUNT; part++)
            cost.rates.of[part] = window->at_full_rate[part] / window->time;
    }
    if (ends_window) {
        governor->window = (struct sums){0};
        governor->cost = (struct cost){0};
    }
    return cost;
}
