/*
 * The kernel says how many reports it dropped, but not whose. Making up for them has two parts:
 *
 *   census   which processes have started, ended or run another program; a few system calls for each
 *   round    the mappings of every process, which can take a tenth of a second for one
 *
 * Each has an allowance of its own, so a process with endless mappings delays neither the end of a recording nor the
 * names of a new process. An unused allowance builds up, so that a rare loss is made up before samples are read.
 */
#include "tracker/rescan.h"

/* In the long run each part takes at most one part in this many of a CPU. */
#define TIME_SHARE 50
#define SAVED_NS (10 * NS_PER_S)
#define RETRY_NS (250 * NS_PER_MS)

static uint64_t now_ns(const struct rescan *rescan)
{
    return rescan->config->clock->now_ns(rescan->config->clock);
}

/* The cost is CPU time: reports are lost when the machine is busy, and waiting for a CPU then is not a cost. */
static void charge(uint64_t *allowed_ns, uint64_t time_ns, uint64_t cost_ns)
{
    *allowed_ns = MAX(*allowed_ns, time_ns - MIN(time_ns, SAVED_NS)) + cost_ns * TIME_SHARE;
}

void rescan_clear(struct rescan *rescan)
{
    array_clear(&rescan->round);
}

static int compare_pids(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

static void scan_new(struct rescan *rescan, pid_list *pids)
{
    if (pids->count)
        qsort(pids->items, pids->count, sizeof(*pids->items), compare_pids);
    for (size_t i = 0; i < pids->count; i++) {
        if (i && pids->items[i] == pids->items[i - 1])
            continue;
        struct program *program = process_table_find(rescan->table, pids->items[i], UINT64_MAX);
        if (!program || program->end_ns != PROGRAM_RUNNING)
            process_table_scan(rescan->table, pids->items[i], now_ns(rescan));
        program_release(program);
    }
}

int rescan_find_new(struct rescan *rescan, struct error *error)
{
    pid_list pids = {0};
    int status = rescan->config->hooks->list_followed(rescan->config->sampler, &pids, error);
    scan_new(rescan, &pids);
    array_clear(&pids);
    return status;
}

void rescan_note_loss(struct rescan *rescan, uint64_t since_ns)
{
    if (!rescan->census_is_due)
        rescan->lost_since_ns = since_ns;
    rescan->census_is_due = true;
}

static void take_census(struct rescan *rescan)
{
    uint64_t start_ns = clock_thread_cpu_ns();
    struct error error;
    pid_list followed = {0};
    program_list known = {0};
    int status = process_table_list(rescan->table, &known) ? 0 : error_no_memory(&error);
    for (size_t i = 0; i < known.count; i++)
        process_table_verify(rescan->table, known.items[i]->pid, rescan->lost_since_ns, now_ns(rescan));
    /* Listed second, for a process may fork just before it ends. */
    if (status == 0)
        status = rescan->config->hooks->list_followed(rescan->config->sampler, &followed, &error);
    charge(&rescan->census_allowed_ns, now_ns(rescan), clock_thread_cpu_ns() - start_ns);
    /* Free of charge: their reports would have cost as much. */
    scan_new(rescan, &followed);
    program_list_clear(&known);
    array_clear(&followed);

    rescan->round_is_due = true;
    rescan->census_is_due = status < 0;
    if (status < 0) {
        log_warning(rescan->config->log, "%s", error.text);
        rescan->census_allowed_ns = now_ns(rescan) + RETRY_NS;
    }
}

/* The youngest go first, being the likeliest to have mapped something. */
static void plan_round(struct rescan *rescan)
{
    program_list known = {0};
    rescan->round_is_due = !process_table_list(rescan->table, &known) || !array_reserve(&rescan->round, known.count);
    for (size_t i = 0; !rescan->round_is_due && i < known.count; i++)
        rescan->round.items[rescan->round.count++] = known.items[i]->pid;
    program_list_clear(&known);
}

/* One process at a time, since its cost is known only once its mappings have come. */
static void continue_round(struct rescan *rescan, uint64_t end_ns)
{
    while (rescan->round.count && now_ns(rescan) >= rescan->round_allowed_ns && now_ns(rescan) < end_ns &&
           !process_table_expects_maps(rescan->table, MAPS_AFTER_LOSS)) {
        uint64_t start_ns = clock_thread_cpu_ns();
        struct program *program =
            process_table_find(rescan->table, rescan->round.items[--rescan->round.count], UINT64_MAX);
        if (program && program->end_ns == PROGRAM_RUNNING)
            process_table_rescan(rescan->table, program->pid, now_ns(rescan));
        program_release(program);
        charge(&rescan->round_allowed_ns, now_ns(rescan), clock_thread_cpu_ns() - start_ns);
    }
}

void rescan_advance(struct rescan *rescan, uint64_t round_end_ns)
{
    charge(&rescan->round_allowed_ns, now_ns(rescan), process_table_take_rescan_cost(rescan->table));
    if (rescan->census_is_due && now_ns(rescan) >= rescan->census_allowed_ns)
        take_census(rescan);
    if (rescan->round_is_due && !rescan->round.count && now_ns(rescan) >= rescan->round_allowed_ns)
        plan_round(rescan);
    continue_round(rescan, round_end_ns);
}

uint64_t rescan_due_ns(const struct rescan *rescan)
{
    return MIN(rescan->census_is_due ? rescan->census_allowed_ns : CLOCK_NEVER,
               rescan->round_is_due || rescan->round.count ? rescan->round_allowed_ns : CLOCK_NEVER);
}
