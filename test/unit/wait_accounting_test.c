/* Exact wait totals, and their division among stacks, against sums that are worked out nanosecond by nanosecond. */
#include <stdlib.h>

#include "collect/wait_ledger.h"
#include "support/test.h"

#define WINDOW_NS 100
#define WINDOWS 40
#define END_NS (WINDOW_NS * (WINDOWS + 1))

enum {
    RUNNING = -1
};

struct timeline {
    int kind_at[END_NS]; /* RUNNING, a kind while blocked, or WAIT_KIND_COUNT + a kind while runnable */
    struct wait waits[END_NS];
    size_t wait_count;
};

static void make_timeline(struct timeline *timeline, unsigned seed)
{
    timeline->wait_count = 0;
    for (int i = 0; i < END_NS; i++)
        timeline->kind_at[i] = RUNNING;
    for (uint64_t now = WINDOW_NS; now < END_NS;) {
        struct wait wait = {.start_ns = now + 1 + (uint64_t)rand_r(&seed) % 30,
                            .kind = (uint32_t)rand_r(&seed) % WAIT_KIND_COUNT};
        wait.woken_ns = wait.start_ns + (uint64_t)rand_r(&seed) % (rand_r(&seed) % 8 ? 20 : 4 * WINDOW_NS);
        now = wait.end_ns = wait.woken_ns + 1 + (uint64_t)rand_r(&seed) % 10;
        for (uint64_t time = wait.start_ns; time < MIN(wait.end_ns, END_NS); time++)
            timeline->kind_at[time] = (int)wait.kind + (time >= wait.woken_ns ? WAIT_KIND_COUNT : 0);
        timeline->waits[timeline->wait_count++] = wait;
    }
}

static void each_window_gets_its_own_part_however_late_it_is_read(void **state UNUSED)
{
    static struct timeline timeline;
    for (unsigned seed = 1; seed <= 200; seed++) {
        make_timeline(&timeline, seed);
        struct wait_account account = {0};
        struct window_bounds bounds = {0};
        size_t next = 0;
        for (uint64_t start = WINDOW_NS; start < END_NS; start += WINDOW_NS) {
            uint64_t end = start + WINDOW_NS, read_at = end + seed % 2 * WINDOW_NS + seed % WINDOW_NS;
            for (; next < timeline.wait_count && timeline.waits[next].end_ns <= read_at; next++) {
                while (bounds.start_ns[0] + WINDOW_NS <= timeline.waits[next].end_ns)
                    bounds = window_bounds_next(bounds, bounds.start_ns[0] + WINDOW_NS);
                wait_account_charge(&account, &timeline.waits[next], &bounds);
            }
            struct wait ongoing = timeline.waits[MIN(next, timeline.wait_count - 1)];
            ongoing.end_ns = WAIT_ONGOING;
            ongoing.woken_ns = ongoing.woken_ns <= read_at ? ongoing.woken_ns : WAIT_ONGOING;
            bool is_waiting = next < timeline.wait_count && ongoing.start_ns <= read_at;
            struct wait_totals totals = wait_account_read(&account, is_waiting ? &ongoing : NULL, start, end);

            uint64_t expected[2 * WAIT_KIND_COUNT] = {0};
            for (uint64_t time = start; time < end; time++) {
                if (timeline.kind_at[time] != RUNNING)
                    expected[timeline.kind_at[time]]++;
            }
            for (int kind = 0; kind < WAIT_KIND_COUNT; kind++) {
                assert_int_equal(totals.of[kind].blocked_ns, expected[kind]);
                assert_int_equal(totals.of[kind].runnable_ns, expected[WAIT_KIND_COUNT + kind]);
            }
        }
    }
}

enum {
    FIRST = MARKER_LOST,
    SECOND = MARKER_BEFORE_ATTACH,
    THIRD = MARKER_UNKNOWN,
    REST = MARKER_UNSAMPLED
};

static struct sample_key key_for(struct sample_set *set, int marker)
{
    return (struct sample_key){.stack = sample_set_add_marker(set, (enum marker)marker), .variant = WAIT_TIMER};
}

static void add_wait(struct wait_ledger *ledger, int marker, uint64_t blocked_ns, double weight)
{
    wait_ledger_add_wait(ledger, 1, key_for(wait_ledger_set(ledger), marker), (struct wait_total){1, blocked_ns, 0},
                         weight);
}

static struct sample_set *settle(struct wait_ledger *ledger, uint64_t count, uint64_t blocked_ns)
{
    wait_ledger_add_total(ledger, 1, key_for(wait_ledger_set(ledger), REST), (struct wait_total){count, blocked_ns, 0},
                          true);
    return wait_ledger_settle(ledger, NS_PER_S);
}

static int64_t blocked_under(struct sample_set *set, int marker)
{
    return sample_set_values(set, key_for(set, marker))[WAIT_VALUE_BLOCKED];
}

static void sure_waits_keep_their_length_and_drawn_ones_share_the_rest(void **state UNUSED)
{
    struct wait_ledger *ledger = wait_ledger_new(NULL, MIB);
    add_wait(ledger, FIRST, 5000, 1);
    add_wait(ledger, SECOND, 10, 10);
    add_wait(ledger, THIRD, 20, 10);
    struct sample_set *set = settle(ledger, 100, 6000);
    assert_int_equal(blocked_under(set, FIRST), 5000);
    assert_int_equal(blocked_under(set, SECOND), 333);
    assert_int_equal(blocked_under(set, THIRD), 667);
    assert_int_equal(blocked_under(set, REST), 0);
    sample_set_free(set);
}

static void time_that_no_stack_explains_is_not_given_to_one(void **state UNUSED)
{
    struct wait_ledger *ledger = wait_ledger_new(NULL, MIB);
    add_wait(ledger, FIRST, 5000, 1);
    struct sample_set *set = settle(ledger, 100, 9000);
    assert_int_equal(blocked_under(set, FIRST), 5000);
    assert_int_equal(blocked_under(set, REST), 4000);
    sample_set_free(set);
}

static void finish_thread(struct wait_ledger *ledger, uint64_t thread, uint64_t kind_of_thread, struct wait_total total)
{
    wait_ledger_add_total(ledger, thread, key_for(wait_ledger_set(ledger), REST), total, false);
    wait_ledger_note_likeness(ledger, thread, WAIT_TIMER, (uint64_t[]){kind_of_thread << 32, kind_of_thread << 32});
}

/* Each thread has 990 ms in the first stack and 10 ms in the second. Of every ten, one is sampled in each. */
static void a_pool_of_lightly_sampled_threads_is_divided_without_bias(void **state UNUSED)
{
    struct wait_ledger *ledger = wait_ledger_new(NULL, MIB);
    for (uint64_t thread = 0; thread < 100; thread++) {
        bool is_long = thread % 10 == 0;
        if (thread % 10 < 2)
            wait_ledger_add_wait(ledger, thread, key_for(wait_ledger_set(ledger), is_long ? FIRST : SECOND),
                                 (struct wait_total){1, (is_long ? 990 : 10) * NS_PER_MS, 0}, 10);
        finish_thread(ledger, thread, 1, (struct wait_total){2, NS_PER_S, 0});
    }
    struct sample_set *set = wait_ledger_settle(ledger, NS_PER_S);
    assert_in_range(blocked_under(set, FIRST), 99 * NS_PER_S - 10, 99 * NS_PER_S + 10);
    assert_in_range(blocked_under(set, SECOND), NS_PER_S - 10, NS_PER_S + 10);
    assert_int_equal(sample_set_values(set, key_for(set, FIRST))[WAIT_VALUE_COUNT], 100);
    assert_int_equal(blocked_under(set, REST), 0);
    sample_set_free(set);
}

static void only_like_threads_with_like_waits_borrow(void **state UNUSED)
{
    struct wait_ledger *ledger = wait_ledger_new(NULL, MIB);
    add_wait(ledger, FIRST, 100 * NS_PER_MS, 1000);
    finish_thread(ledger, 1, 1, (struct wait_total){10, NS_PER_S, 0});
    finish_thread(ledger, 2, 1, (struct wait_total){10, NS_PER_S, 0});
    finish_thread(ledger, 3, 2, (struct wait_total){10, NS_PER_S, 0});
    finish_thread(ledger, 4, 1, (struct wait_total){1, NS_PER_S, 0});
    finish_thread(ledger, 5, 1, (struct wait_total){0, NS_PER_S, 0});
    struct sample_set *set = wait_ledger_settle(ledger, NS_PER_S);
    assert_int_equal(blocked_under(set, FIRST), 2 * NS_PER_S);
    assert_int_equal(blocked_under(set, REST), 3 * NS_PER_S);
    sample_set_free(set);
}

static void an_ongoing_wait_stands_for_earlier_ones_unless_it_is_a_stall(void **state UNUSED)
{
    struct wait_ledger *ledger = wait_ledger_new(NULL, MIB);
    for (uint64_t thread = 1; thread <= 2; thread++) {
        struct sample_key key = key_for(wait_ledger_set(ledger), thread == 1 ? FIRST : SECOND);
        uint64_t length_ns = (thread == 1 ? 10 : 500) * NS_PER_MS;
        wait_ledger_add_wait(ledger, thread, key, (struct wait_total){0, length_ns, 0}, 1);
        wait_ledger_note_ongoing(ledger, thread, key, length_ns);
        finish_thread(ledger, thread, thread, (struct wait_total){50, NS_PER_S, 0});
    }
    struct sample_set *set = wait_ledger_settle(ledger, NS_PER_S);
    assert_int_equal(blocked_under(set, FIRST), NS_PER_S);
    assert_int_equal(blocked_under(set, SECOND), NS_PER_S / 2);
    assert_int_equal(blocked_under(set, REST), NS_PER_S / 2);
    sample_set_free(set);
}

static void a_full_ledger_keeps_every_total(void **state UNUSED)
{
    enum {
        THREADS = 5000
    };
    struct wait_ledger *ledger = wait_ledger_new(NULL, 16 * KIB);
    struct sample_key key = key_for(wait_ledger_set(ledger), FIRST), rest = key_for(wait_ledger_set(ledger), REST);
    for (uint64_t thread = 0; thread < THREADS; thread++) {
        wait_ledger_add_wait(ledger, thread, key, (struct wait_total){1, 7, 0}, 3);
        wait_ledger_add_total(ledger, thread, rest, (struct wait_total){5, 100, 0}, false);
    }
    struct sample_set *set = wait_ledger_settle(ledger, NS_PER_S);
    assert_true(sample_set_counters(set)->overflow > 0);
    assert_int_equal(blocked_under(set, FIRST) + blocked_under(set, REST), THREADS * 100);
    sample_set_free(set);
}

static void a_thread_without_a_total_never_has_more_than_the_window(void **state UNUSED)
{
    struct wait_ledger *ledger = wait_ledger_new(NULL, MIB);
    add_wait(ledger, SECOND, 1000, 1);
    add_wait(ledger, THIRD, 1500, 9);
    struct sample_set *set = wait_ledger_settle(ledger, 3000);
    assert_int_equal(blocked_under(set, SECOND), 1000);
    assert_int_equal(blocked_under(set, THIRD), 2000);
    sample_set_free(set);
}

static void lost_totals_show_as_lost_but_for_the_waits_that_did_arrive(void **state UNUSED)
{
    struct wait_ledger *ledger = wait_ledger_new(NULL, MIB);
    add_wait(ledger, SECOND, 1000, 1);
    add_wait(ledger, THIRD, 1500, 9);
    wait_ledger_add_lost(ledger, (struct wait_total){7, 8000, 500});
    struct sample_set *set = wait_ledger_settle(ledger, 3000);
    struct sample_key lost = {.stack = sample_set_add_marker(set, MARKER_LOST), .variant = WAIT_OTHER};
    assert_int_equal(sample_set_values(set, lost)[WAIT_VALUE_BLOCKED], 7500);
    assert_int_equal(blocked_under(set, SECOND) + blocked_under(set, THIRD), 1000);
    sample_set_free(set);
}

static void what_the_switches_cannot_explain_is_stolen(void **state UNUSED)
{
    struct wait_totals totals = {.of[WAIT_TIMER] = {1000, 500 * NS_PER_MS, 0}};
    assert_int_equal(wait_totals_fit(&totals, 495 * NS_PER_MS), 0);
    assert_in_range(totals.of[WAIT_TIMER].blocked_ns, 495 * NS_PER_MS - 1, 495 * NS_PER_MS);

    totals = (struct wait_totals){.of[WAIT_LOCK] = {1, NS_PER_MS, 0}};
    uint64_t stolen_ns = wait_totals_fit(&totals, 101 * NS_PER_MS);
    assert_in_range(stolen_ns, 99 * NS_PER_MS, 100 * NS_PER_MS);
    assert_in_range(stolen_ns + totals.of[WAIT_LOCK].blocked_ns, 101 * NS_PER_MS - 1, 101 * NS_PER_MS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_window_gets_its_own_part_however_late_it_is_read),
        cmocka_unit_test(sure_waits_keep_their_length_and_drawn_ones_share_the_rest),
        cmocka_unit_test(time_that_no_stack_explains_is_not_given_to_one),
        cmocka_unit_test(a_pool_of_lightly_sampled_threads_is_divided_without_bias),
        cmocka_unit_test(only_like_threads_with_like_waits_borrow),
        cmocka_unit_test(an_ongoing_wait_stands_for_earlier_ones_unless_it_is_a_stall),
        cmocka_unit_test(a_full_ledger_keeps_every_total),
        cmocka_unit_test(a_thread_without_a_total_never_has_more_than_the_window),
        cmocka_unit_test(lost_totals_show_as_lost_but_for_the_waits_that_did_arrive),
        cmocka_unit_test(what_the_switches_cannot_explain_is_stolen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
