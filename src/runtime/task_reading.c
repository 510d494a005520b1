#include "runtime/task_reading.h"

#include <math.h>

#include "base/clock.h"
#include "base/random.h"

/* A corrupt count must not overflow a window's sums. */
#define MAX_WEIGHT 1e7

void task_reading_add(struct task_reading *reading, const struct suspended_task *task, double weight)
{
    struct sample_set *set = reading->found;
    struct sample_key key = {.stack = task->stack.depth ? sample_set_add_stack(set, task->stack)
                                                        : sample_set_add_marker(set, MARKER_UNKNOWN),
                             .variant = task->wait};
    sample_set_put_attribute(set, &key, ATTRIBUTE_WAIT_REASON, TEXT_VALUE(task->reason));
    sample_set_put_attribute(set, &key, ATTRIBUTE_PEER, TEXT_VALUE(task->peer));
    sample_set_put_context(set, &key, task->context, task->has_old_wait);
    int64_t *values = sample_set_values(set, key), count = llround(fmin(weight, MAX_WEIGHT) * TASK_READING_ONE);
    values[task->is_idle ? TASK_VALUE_IDLE : TASK_VALUE_WAITING] += count;
    values[TASK_VALUE_OLD_TASK] += task->is_old ? count : 0;
    values[TASK_VALUE_OLD_WAIT] += task->has_old_wait ? count : 0;
}

void task_reading_add_swapped(struct task_reading *reading, double weight)
{
    struct frame frame = {NULL, MARKER_SWAPPED};
    task_reading_add(reading, &(struct suspended_task){{&frame, 1}, .wait = WAIT_OTHER, .is_idle = true}, weight);
    reading->has_met_swap = true;
}

bool task_reading_is_overdue(const struct task_reading *reading)
{
    return clock_monotonic_ns() > reading->deadline_ns;
}

double task_reading_random(struct task_reading *reading)
{
    return random_fraction(&reading->random_state);
}

struct task_picks task_picks_of(size_t total, size_t quota)
{
    size_t count = MIN(total, MAX(quota, 1));
    return (struct task_picks){total, count, count ? (double)total / (double)count : 1};
}

/* One from each of `count` equal stretches: neighbours tend to be alike, so this errs less than a free draw. */
size_t task_picks_draw(struct task_reading *reading, struct task_picks picks, size_t index)
{
    if (picks.count == picks.total)
        return index;
    size_t number = (size_t)(((double)index + task_reading_random(reading)) * picks.weight);
    return MIN(number, picks.total - 1);
}
