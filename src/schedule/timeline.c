#include "schedule/timeline.h"

#define SMALLEST_STEP_NS NS_PER_MS
#define OFFSET_READINGS 3

/* The thread can be preempted between two clocks, so this keeps the tightest of a few readings. */
static uint64_t read_wall_offset(struct clock *clock, uint64_t *uncertainty_ns)
{
    uint64_t offset_ns = 0;
    *uncertainty_ns = UINT64_MAX;
    for (int i = 0; i < OFFSET_READINGS; i++) {
        uint64_t before_ns = clock->now_ns(clock);
        uint64_t wall_ns = clock->wall_ns(clock);
        uint64_t spread_ns = clock->now_ns(clock) - before_ns;
        if (spread_ns < *uncertainty_ns) {
            *uncertainty_ns = spread_ns;
            offset_ns = wall_ns - before_ns - spread_ns / 2;
        }
    }
    return offset_ns;
}

struct timeline timeline_make(struct clock *clock, bool is_aligned, uint64_t duration_ns, uint64_t first_seq)
{
    uint64_t uncertainty_ns;
    return (struct timeline){
        .clock = clock,
        .is_aligned = is_aligned,
        .duration_ns = duration_ns,
        .stop_at_ns = CLOCK_NEVER,
        .enable_at_ns = CLOCK_NEVER,
        .next_seq = first_seq,
        .wall_offset_ns = read_wall_offset(clock, &uncertainty_ns),
    };
}

uint64_t timeline_wall_ns(struct timeline *timeline, uint64_t time_ns)
{
    uint64_t uncertainty_ns;
    uint64_t offset_ns = read_wall_offset(timeline->clock, &uncertainty_ns);
    uint64_t step_ns = MIN(offset_ns - timeline->wall_offset_ns, timeline->wall_offset_ns - offset_ns);
    if (step_ns > SMALLEST_STEP_NS + uncertainty_ns)
        timeline->wall_offset_ns = offset_ns;
    return time_ns + timeline->wall_offset_ns;
}

uint64_t timeline_plan_end(struct timeline *timeline, uint64_t start_ns, uint64_t now_ns, uint64_t period_ns,
                           bool follows_window)
{
    if (timeline->duration_ns && timeline->stop_at_ns == CLOCK_NEVER)
        timeline->stop_at_ns = start_ns + timeline->duration_ns;

    uint64_t phase_ns = timeline->is_aligned ? (start_ns + timeline->wall_offset_ns) % period_ns : 0;
    uint64_t earliest_ns = now_ns + TIMELINE_MARGIN_NS;
    uint64_t periods = (earliest_ns - start_ns + phase_ns + period_ns - 1) / period_ns;
    uint64_t end_ns = start_ns + periods * period_ns - phase_ns;

    /* The last window takes in what would be a sliver after it. */
    bool is_last = timeline->stop_at_ns < end_ns + TIMELINE_MARGIN_NS;
    bool can_plan_stop = timeline->stop_at_ns > (follows_window ? earliest_ns : now_ns);
    return is_last && can_plan_stop ? timeline->stop_at_ns : end_ns;
}
