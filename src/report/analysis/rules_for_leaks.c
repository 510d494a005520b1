/* Findings on what only rises: a function's live heap, the tasks under one stack, and a process's memory. */
#include "report/analysis/finding_rules.h"
#include "report/analysis/memory_growth.h"

/* A cache that fills rises for two windows too. */
#define FEWEST_HEAP_STEPS 3
#define LEAST_UNPROFILED_BYTES (8 * MIB)

/* A server's workers leak alike, and so do the stacks of one function. */
static void add_leak(struct inquiry *inquiry, struct finding finding, const struct steady_rise *rise, bool in_tasks)
{
    for (size_t i = 0; i < inquiry->found.count; i++) {
        struct finding *known = &inquiry->found.items[i];
        if (known->kind == FINDING_LEAK && known->in_tasks == in_tasks && known->program == finding.program &&
            known->function == finding.function) {
            bool is_another = known->process != finding.process;
            known->process_count += is_another;
            known->rise.first += rise->first;
            known->rise.last += rise->last;
            known->rise.total += is_another ? rise->total : 0;
            known->share = MIN(known->rise.last / known->rise.total, 1);
            return;
        }
    }
    finding.in_tasks = in_tasks;
    finding.rise = *rise;
    finding.share = MIN(rise->last / rise->total, 1);
    finding_add(inquiry, &finding);
}

static void add_profiled_leak(struct inquiry *inquiry, const struct steady_rise *rise, bool in_tasks)
{
    add_leak(inquiry, finding_at_stack(inquiry, FINDING_LEAK, rise->process, rise->stack), rise, in_tasks);
}

static bool rises_steadily(const struct memory_trend *trend)
{
    return trend->rises > FEWEST_HEAP_STEPS && trend->rises >= 0.75 * trend->steps && !trend->falls &&
           trend->growth_bytes >= (int64_t)LEAST_UNPROFILED_BYTES && memory_trend_is_notable(trend);
}

/* Its second half must bring a fair part of the growth. */
static bool levels_off(const struct memory_growth *growth)
{
    const struct memory_point *middle = &growth->history->points.items[(growth->history->points.count - 1) / 2];
    return growth->private.last_bytes - memory_point_private_bytes(middle) < growth->private.growth_bytes / 3;
}

static bool has_profiled_leak(const struct inquiry *inquiry, uint64_t program)
{
    for (const struct finding *known = inquiry->found.items; known < inquiry->found.items + inquiry->found.count;
         known++)
        if (known->kind == FINDING_LEAK && known->program == program && known->leak_evidence == LEAK_IN_PROFILE)
            return true;
    return false;
}

/* Without a live heap by function, the process's own size tells that it leaks, and only suggests where. */
static void add_unprofiled_leak(struct inquiry *inquiry, const struct memory_growth *growth)
{
    bool is_java = growth->java.last_bytes != MEMORY_UNKNOWN;
    const struct memory_trend *trend = is_java ? &growth->java : &growth->private;
    uint32_t process = growth->history->process;
    const struct program *program = working_time_program(&inquiry->work, process);
    if (!program || !rises_steadily(trend) || has_profiled_leak(inquiry, program->key))
        return;
    struct work_filter filter = {program, is_java ? ACTIVITY_ALLOCATING : ACTIVITY_TOUCHING,
                                 .facets[FACET_PROCESS] = process};
    filter.only_own = is_java;
    struct finding finding = finding_at_stack(inquiry, FINDING_LEAK, process, 0);
    finding.leak_evidence = is_java ? LEAK_IN_JAVA_HEAP : LEAK_IN_PROCESS_MEMORY;
    if (!finding_name_function(inquiry, &finding, filter))
        return;
    filter.roles = ROLE_RESERVED_HEAP;
    if (!is_java && (levels_off(growth) || working_time_sum(&inquiry->work, &filter).value > 0))
        return;
    double last = (double)trend->last_bytes;
    struct steady_rise rise = {
        process, 0, last - (double)trend->growth_bytes, last, last, (double)trend->span_ns, trend->rises, trend->steps};
    add_leak(inquiry, finding, &rise, false);
}

void rules_for_leaks(struct inquiry *inquiry)
{
    enum {
        MOST_RISES = 1000
    };
    steady_rise_list rises = trends_steady_rises(&inquiry->recording->task_trends, &inquiry->catalog->failed);
    for (size_t i = 0; i < MIN(rises.count, MOST_RISES); i++)
        add_profiled_leak(inquiry, &rises.items[i], true);
    array_clear(&rises);
    rises = trends_steady_rises(&inquiry->recording->heap_trends, &inquiry->catalog->failed);
    for (size_t i = 0; i < MIN(rises.count, MOST_RISES); i++)
        if (rises.items[i].steps >= FEWEST_HEAP_STEPS)
            add_profiled_leak(inquiry, &rises.items[i], false);
    array_clear(&rises);
    memory_growth_list growths = memory_growth_make(inquiry->recording, MOST_RISES);
    for (size_t i = 0; i < growths.count; i++)
        add_unprofiled_leak(inquiry, &growths.items[i]);
    array_clear(&growths);
}
