/* A timeline that thins itself still stands for all that was added, over the whole window. */
#include "model/timeline.h"

#include <math.h>

#include "support/test.h"

#define MAX_BYTES (256 * KIB)
#define ADDED 200000

static void assert_near(double value, double truth)
{
    assert_true(fabs(value - truth) < 0.15 * truth);
}

static void thinned_waits_keep_the_time_of_short_and_long_ones(void **state UNUSED)
{
    struct timeline timeline = {.max_bytes = MAX_BYTES};
    double truth[2][2] = {0}, kept[2][2] = {0};
    uint64_t now_ns = 1;
    for (uint64_t i = 0; i < ADDED; i++) {
        bool is_long = i % 100 == 0, is_late = i >= ADDED / 2;
        uint64_t length_ns = is_long ? NS_PER_MS : 10 * NS_PER_US;
        timeline_add_wait(&timeline, (struct timed_wait){1 + is_late, now_ns, now_ns + length_ns, now_ns + length_ns,
                                                         .key.stack = is_long, .weight = 2});
        truth[is_late][is_long] += 2 * (double)length_ns;
        now_ns += 2 * length_ns;
    }
    assert_true(timeline_bytes(&timeline) <= MAX_BYTES);
    for (size_t i = 0; i < timeline.waits.count; i++) {
        const struct timed_wait *wait = &timeline.waits.items[i];
        kept[wait->thread_serial - 1][wait->key.stack] += wait->weight * (double)(wait->end_ns - wait->start_ns);
    }
    for (int i = 0; i < 4; i++)
        assert_near(kept[i / 2][i % 2], truth[i / 2][i % 2]);
    timeline_clear(&timeline);
}

static void thinned_stacks_keep_their_count_early_and_late(void **state UNUSED)
{
    struct timeline timeline = {.max_bytes = MAX_BYTES}, copy;
    for (uint32_t i = 0; i < ADDED; i++)
        timeline_add_stack(&timeline, (struct timed_stack){1, i * NS_PER_MS, .key.stack = i >= ADDED / 2});
    assert_true(timeline_bytes(&timeline) <= MAX_BYTES);
    assert_true(timeline_copy(&copy, &timeline));
    double kept[2] = {0};
    for (size_t i = 0; i < copy.stacks.count; i++)
        kept[copy.stacks.items[i].key.stack] += ldexp(1, (int)copy.stack_halvings);
    assert_near(kept[0], ADDED / 2.0);
    assert_near(kept[1], ADDED / 2.0);
    timeline_clear(&timeline);
    timeline_clear(&copy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(thinned_waits_keep_the_time_of_short_and_long_ones),
        cmocka_unit_test(thinned_stacks_keep_their_count_early_and_late),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
