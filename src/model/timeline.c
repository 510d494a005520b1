#include "model/timeline.h"

#include <string.h>
#include <xxhash.h>

#include "base/macros.h"

#define FIRST_THRESHOLD_NS 1e5

/* In [0, 1). */
static double variate_of(uint64_t thread_serial, uint64_t time_ns)
{
    return (double)(XXH3_64bits_withSeed(&time_ns, sizeof(time_ns), thread_serial) >> 11) * 0x1p-53;
}

static void offer_spare(struct timeline *timeline, struct spare_event event)
{
    if (!timeline->spares.entry_bytes)
        timeline->spares = HASH_TABLE_OF(struct spare_event, key);
    struct spare_event *spare = hash_table_bytes(&timeline->spares) < timeline->max_spare_bytes
                                    ? hash_table_insert(&timeline->spares, &event.key, NULL)
                                    : hash_table_find(&timeline->spares, &event.key);
    if (!spare)
        return;
    double sum = spare->weight + event.weight;
    if (variate_of(~(uint64_t)event.key.stack, event.start_ns) * sum < event.weight)
        *spare = event;
    spare->weight = sum;
}

/* Raises the weight to match the chance. Each threshold draws anew. */
static bool keep_wait(struct timeline *timeline, struct timed_wait *wait)
{
    double threshold_ns = timeline->wait_threshold_ns;
    /* An open wait has no length yet. One of a second counts as long enough. */
    double length_ns = (double)MIN(wait->end_ns - wait->start_ns, NS_PER_S) + 1;
    double chance = wait->weight * length_ns / threshold_ns;
    if (chance >= 1)
        return true;
    if (variate_of(wait->thread_serial + (uint64_t)threshold_ns, wait->start_ns) < chance) {
        wait->weight = (float)(wait->weight / chance);
        return true;
    }
    offer_spare(timeline, (struct spare_event){wait->key, wait->start_ns, wait->woken_ns, wait->end_ns,
                                               wait->weight * length_ns});
    return false;
}

/* An array grows by half. */
static bool is_full(size_t count, size_t capacity, size_t item_bytes, size_t max_bytes)
{
    return count && count == capacity && capacity * item_bytes / 2 * 3 > max_bytes;
}

static void thin_waits(struct timeline *timeline)
{
    while (timeline->waits.count > timeline->waits.capacity / 4 * 3) {
        timeline->wait_threshold_ns = MAX(2 * timeline->wait_threshold_ns, FIRST_THRESHOLD_NS);
        size_t kept = 0;
        for (size_t i = 0; i < timeline->waits.count; i++)
            if (keep_wait(timeline, &timeline->waits.items[i]))
                timeline->waits.items[kept++] = timeline->waits.items[i];
        timeline->waits.count = kept;
    }
}

void timeline_add_wait(struct timeline *timeline, struct timed_wait wait)
{
    if (is_full(timeline->waits.count, timeline->waits.capacity, sizeof(wait), timeline->max_bytes / 4 * 3))
        thin_waits(timeline);
    if (!timeline->wait_threshold_ns || keep_wait(timeline, &wait))
        (void)array_push(&timeline->waits, wait);
}

static bool keep_stack(struct timeline *timeline, const struct timed_stack *stack)
{
    if (!timeline->stack_halvings ||
        variate_of(stack->thread_serial, stack->time_ns) * (double)(1ULL << timeline->stack_halvings) < 1)
        return true;
    if (stack->weight > 0)
        offer_spare(timeline, (struct spare_event){stack->key, stack->time_ns, .weight = stack->weight});
    return false;
}

void timeline_add_stack(struct timeline *timeline, struct timed_stack stack)
{
    size_t max_bytes = timeline->waits.count ? timeline->max_bytes / 4 : timeline->max_bytes;
    while (is_full(timeline->stacks.count, timeline->stacks.capacity, sizeof(stack), max_bytes)) {
        timeline->stack_halvings++;
        size_t kept = 0;
        for (size_t i = 0; i < timeline->stacks.count; i++)
            if (keep_stack(timeline, &timeline->stacks.items[i]))
                timeline->stacks.items[kept++] = timeline->stacks.items[i];
        timeline->stacks.count = kept;
    }
    if (keep_stack(timeline, &stack))
        (void)array_push(&timeline->stacks, stack);
}

bool timeline_copy(struct timeline *copy, const struct timeline *timeline)
{
    *copy = (struct timeline){.max_bytes = timeline->max_bytes,
                              .wait_threshold_ns = timeline->wait_threshold_ns,
                              .stack_halvings = timeline->stack_halvings};
    bool copied = hash_table_copy(&copy->spares, &timeline->spares);
    for (size_t i = 0; copied && i < timeline->waits.count; i++)
        copied = array_push(&copy->waits, timeline->waits.items[i]);
    for (size_t i = 0; copied && i < timeline->stacks.count; i++)
        copied = array_push(&copy->stacks, timeline->stacks.items[i]);
    return copied;
}

void timeline_clear(struct timeline *timeline)
{
    array_clear(&timeline->waits);
    array_clear(&timeline->stacks);
    hash_table_clear(&timeline->spares);
}
