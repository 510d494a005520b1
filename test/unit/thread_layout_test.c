#include "report/reading/thread_layout.h"

#include "base/macros.h"
#include "support/property.h"

#define WINDOW_NS ((int64_t)NS_PER_S)
#define MS ((int64_t)NS_PER_MS)

static void stretches_tile_the_window_and_keep_every_claim(unsigned seed)
{
    struct time_claim claims[200];
    int64_t given_ns[ARRAY_LENGTH(claims)] = {0}, reached_ns = 0, most_extra_ns = 1 + rand_r(&seed) % (20 * MS);
    size_t count = (size_t)rand_r(&seed) % ARRAY_LENGTH(claims);
    for (size_t i = 0; i < count; i++) {
        int64_t start_ns = (i ? claims[i - 1].start_ns : 0) + rand_r(&seed) % 5 * MS;
        claims[i] = (struct time_claim){start_ns, rand_r(&seed) % 2 ? 0 : rand_r(&seed) % (3 * MS),
                                        rand_r(&seed) % 3 ? rand_r(&seed) % most_extra_ns : 0};
    }
    stretch_list stretches = {0};
    assert_true(thread_layout(claims, count, WINDOW_NS, &stretches));
    bool has_free_time = false, lacks_room = false;
    for (const struct stretch *stretch = stretches.items; stretch < stretches.items + stretches.count; stretch++) {
        assert_true(!stretch->length_ns ||
                    (stretch->start_ns == reached_ns && stretch->amount_ns == stretch->length_ns));
        reached_ns += stretch->length_ns;
        has_free_time |= stretch->claim == NO_CLAIM;
        lacks_room |= !stretch->length_ns;
        if (stretch->claim == NO_CLAIM)
            continue;
        const struct time_claim *claim = &claims[stretch->claim];
        given_ns[stretch->claim] += stretch->amount_ns;
        assert_true(!stretch->is_measured || reached_ns == claim->start_ns + claim->length_ns);
    }
    assert_int_equal(reached_ns, WINDOW_NS);
    assert_false(has_free_time && lacks_room);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(given_ns[i], claims[i].length_ns + claims[i].extra_ns);
    array_clear(&stretches);
}

/* Laid end to end in order of time, the two waits would push the run 200 ms past its samples. */
static void too_many_drawn_waits_on_one_side_do_not_move_a_run(void **state UNUSED)
{
    enum {
        FIRST_CPU_SAMPLE = 2
    };
    const struct time_claim claims[] = {
        {100 * MS, MS, 299 * MS}, {300 * MS, MS, 299 * MS}, {450 * MS, 0, 100 * MS}, {550 * MS, 0, 100 * MS}};
    stretch_list stretches = {0};
    assert_true(thread_layout(claims, ARRAY_LENGTH(claims), WINDOW_NS, &stretches));
    int64_t running_ns = 0;
    for (const struct stretch *stretch = stretches.items; stretch < stretches.items + stretches.count; stretch++) {
        if (stretch->claim == NO_CLAIM || stretch->claim < FIRST_CPU_SAMPLE)
            continue;
        assert_in_range(stretch->start_ns, 380 * MS, 620 * MS - stretch->length_ns);
        running_ns += stretch->length_ns;
    }
    assert_int_equal(running_ns, 200 * MS);
    array_clear(&stretches);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        property_test(stretches_tile_the_window_and_keep_every_claim, 300),
        cmocka_unit_test(too_many_drawn_waits_on_one_side_do_not_move_a_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
