/* The division of threads' CPU time among stacks, against simulated threads whose time in each function is known. */
#include <stdio.h>
#include <stdlib.h>

#include "collect/cpu_ledger.h"
#include "support/test.h"

#define PERIOD_NS (50 * NS_PER_MS)
#define PID 1

/* Markers serve as functions. */
enum {
    PARSE = MARKER_BEFORE_ATTACH,
    RENDER = MARKER_UNKNOWN,
    COMPACT = MARKER_STOLEN
};

static struct process_identity *process;

static struct sample_origin origin_of(uint32_t tid, const char *pool)
{
    struct sample_origin origin = {.thread = {.process = process, .tid = tid}, .thread_serial = tid};
    snprintf(origin.thread.name, sizeof(origin.thread.name), "%s-%u", pool, tid);
    return origin;
}

static void add_samples(struct cpu_ledger *ledger, struct sample_origin origin, int function, unsigned count)
{
    struct sample_set *set = cpu_ledger_set(ledger);
    struct sample_key key = {.thread = sample_set_add_thread(set, &origin.thread),
                             .stack = sample_set_add_marker(set, (enum marker)function)};
    while (count--)
        cpu_ledger_add_sample(ledger, origin.thread_serial, key, PERIOD_NS);
}

static void add_thread(struct cpu_ledger *ledger, struct sample_origin origin, uint64_t cpu_ns, int function,
                       unsigned samples)
{
    add_samples(ledger, origin, function, samples);
    cpu_ledger_set_total(ledger, &origin, cpu_ns);
}

/* -1 matches any. */
static int64_t time_of(const struct sample_set *set, int64_t tid, int function)
{
    int64_t sum = 0;
    for (size_t i = 0; i < sample_set_row_count(set); i++) {
        const struct sample_row *row = sample_set_row(set, i);
        struct frame leaf = sample_set_frame(set, sample_set_node(set, row->key.stack).frame);
        if ((tid < 0 || sample_set_thread(set, row->key.thread)->tid == (uint64_t)tid) &&
            (function < 0 || leaf.address == (uint64_t)function))
            sum += row->values[CPU_VALUE_NS];
    }
    return sum;
}

static struct sample_set *settle_as(struct cpu_ledger *ledger, struct cpu_sampling sampling)
{
    struct recent_stacks recent = {0};
    struct sample_set *set = cpu_ledger_settle(ledger, sampling, &recent);
    recent_stacks_clear(&recent);
    return set;
}

static struct sample_set *settle(struct cpu_ledger *ledger)
{
    return settle_as(ledger, (struct cpu_sampling){.period_ns = PERIOD_NS});
}

static void samples_only_divide_a_threads_total(void **state UNUSED)
{
    struct cpu_ledger *ledger = cpu_ledger_new(NULL, MIB);
    add_samples(ledger, origin_of(2, "web"), RENDER, 1);
    add_thread(ledger, origin_of(2, "web"), 90, PARSE, 2);
    add_samples(ledger, origin_of(3, "web"), COMPACT, 2);
    struct sample_set *set = settle(ledger);
    assert_int_equal(time_of(set, 2, PARSE), 60);
    assert_int_equal(time_of(set, 2, RENDER), 30);
    assert_int_equal(time_of(set, 3, COMPACT), 2 * PERIOD_NS);
    sample_set_free(set);
}

static void a_busy_thread_or_another_pool_lends_nothing(void **state UNUSED)
{
    struct cpu_ledger *ledger = cpu_ledger_new(NULL, MIB);
    add_thread(ledger, origin_of(2, "web"), 100 * PERIOD_NS, PARSE, 100);
    add_thread(ledger, origin_of(3, "disk"), PERIOD_NS / 2, COMPACT, 1);
    add_thread(ledger, origin_of(4, "web"), PERIOD_NS / 2, RENDER, 0);
    add_thread(ledger, origin_of(15, "disk"), PERIOD_NS / 2, COMPACT, 0);
    struct sample_set *set = settle(ledger);
    assert_int_equal(time_of(set, 4, MARKER_UNSAMPLED), PERIOD_NS / 2);
    assert_int_equal(time_of(set, 15, COMPACT), PERIOD_NS / 2);
    sample_set_free(set);
}

static int64_t time_in_next_window(struct recent_stacks *recent, uint64_t end_ns, const char *pool, unsigned samples)
{
    struct cpu_ledger *ledger = cpu_ledger_new(NULL, MIB);
    add_thread(ledger, origin_of(2, pool), PERIOD_NS / 2, COMPACT, samples);
    struct sample_set *set = cpu_ledger_settle(ledger, (struct cpu_sampling){PERIOD_NS, .end_ns = end_ns}, recent);
    int64_t time_ns = time_of(set, 2, COMPACT);
    sample_set_free(set);
    return time_ns;
}

static void a_light_thread_borrows_its_own_recent_stacks_while_it_keeps_running(void **state UNUSED)
{
    struct recent_stacks recent = {0};
    assert_int_equal(time_in_next_window(&recent, 15 * NS_PER_S, "disk", 1), PERIOD_NS / 2);
    assert_int_equal(time_in_next_window(&recent, 30 * NS_PER_S, "disk", 0), PERIOD_NS / 2);
    assert_int_equal(time_in_next_window(&recent, 45 * NS_PER_S, "web", 0), 0);
    assert_int_equal(time_in_next_window(&recent, 60 * NS_PER_S, "disk", 0), 0);
    time_in_next_window(&recent, 75 * NS_PER_S, "disk", 1);
    time_in_next_window(&recent, 200 * NS_PER_S, "disk", 0);
    assert_int_equal(time_in_next_window(&recent, 215 * NS_PER_S, "disk", 0), 0);
    recent_stacks_clear(&recent);
}

static unsigned draw_samples(uint64_t cpu_ns, unsigned *seed)
{
    unsigned count = 0;
    for (uint64_t slice = 0; slice < cpu_ns / NS_PER_MS; slice++)
        count += (uint64_t)rand_r(seed) % PERIOD_NS < NS_PER_MS;
    return count;
}

static void each_function_of_an_uneven_pool_gets_its_time_on_average(void **state UNUSED)
{
    enum {
        WINDOWS = 100
    };
    static const struct {
        int function;
        uint32_t threads;
        uint64_t cpu_ns;
    } kinds[] = {{PARSE, 900, 3 * NS_PER_MS}, {RENDER, 50, 60 * NS_PER_MS}, {COMPACT, 2, 3 * NS_PER_S}};
    int64_t sums[ARRAY_LENGTH(kinds)] = {0}, unsampled = 0;
    for (unsigned window = 0, seed = 1; window < WINDOWS; window++) {
        struct cpu_ledger *ledger = cpu_ledger_new(NULL, 4 * MIB);
        for (uint32_t kind = 0, tid = 2; kind < ARRAY_LENGTH(kinds); kind++) {
            for (uint32_t i = 0; i < kinds[kind].threads; i++, tid++)
                add_thread(ledger, origin_of(tid, "web"), kinds[kind].cpu_ns, kinds[kind].function,
                           draw_samples(kinds[kind].cpu_ns, &seed));
        }
        struct sample_set *set = settle(ledger);
        assert_int_equal(time_of(set, 2, -1), kinds[0].cpu_ns);
        assert_in_range(sample_set_row_count(set), 952, 1200);
        for (size_t kind = 0; kind < ARRAY_LENGTH(kinds); kind++)
            sums[kind] += time_of(set, -1, kinds[kind].function);
        unsampled += time_of(set, -1, MARKER_UNSAMPLED);
        sample_set_free(set);
    }
    for (size_t kind = 0; kind < ARRAY_LENGTH(kinds); kind++) {
        uint64_t truth = WINDOWS * kinds[kind].cpu_ns * kinds[kind].threads;
        assert_in_range(sums[kind], truth / 100 * 97, truth / 100 * 103);
    }
    assert_in_range(unsampled, 0, NS_PER_MS);
}

static void lost_samples_are_not_made_up_for_by_the_others(void **state UNUSED)
{
    struct cpu_ledger *ledger = cpu_ledger_new(NULL, MIB);
    add_thread(ledger, origin_of(2, "web"), 100 * PERIOD_NS, PARSE, 40);
    add_thread(ledger, origin_of(3, "web"), 10 * PERIOD_NS, RENDER, 10);
    struct sample_set *set = settle_as(ledger, (struct cpu_sampling){PERIOD_NS, .lost_ns = 60 * PERIOD_NS});
    assert_int_equal(time_of(set, 2, MARKER_LOST), 60 * PERIOD_NS);
    assert_int_equal(time_of(set, 2, PARSE), 40 * PERIOD_NS);
    assert_int_equal(time_of(set, 3, RENDER), 10 * PERIOD_NS);
    sample_set_free(set);
}

static void time_in_a_kernel_out_of_sight_is_not_given_to_a_function(void **state UNUSED)
{
    struct cpu_ledger *ledger = cpu_ledger_new(NULL, MIB);
    for (uint32_t tid = 2; tid < 102; tid++)
        add_thread(ledger, origin_of(tid, "web"), PERIOD_NS / 10, PARSE, tid < 6);
    struct sample_set *set = settle_as(ledger, (struct cpu_sampling){PERIOD_NS, .misses_kernel = true});
    assert_in_range(time_of(set, -1, PARSE), 4 * PERIOD_NS - 100, 4 * PERIOD_NS + 100);
    assert_int_equal(time_of(set, -1, PARSE) + time_of(set, -1, MARKER_KERNEL_OR_UNSAMPLED), 10 * PERIOD_NS);
    sample_set_free(set);
}

static void a_full_ledger_keeps_every_total(void **state UNUSED)
{
    struct cpu_ledger *ledger = cpu_ledger_new(NULL, 16 * KIB);
    for (uint32_t tid = 2; tid < 5002; tid++)
        add_thread(ledger, origin_of(tid, "web"), 1001, PARSE, tid % 3);
    struct sample_set *set = settle(ledger);
    assert_true(sample_set_counters(set)->overflow > 0);
    assert_int_equal(time_of(set, -1, -1), 5000 * 1001);
    sample_set_free(set);
}

static void time_follows_the_attributes_of_own_samples_and_none_is_lent(void **state UNUSED)
{
    struct cpu_ledger *ledger = cpu_ledger_new(NULL, MIB);
    struct sample_set *set = cpu_ledger_set(ledger);
    struct sample_origin sampled = origin_of(2, "web");
    for (int i = 0; i < 3; i++) {
        struct sample_key key = {.thread = sample_set_add_thread(set, &sampled.thread),
                                 .stack = sample_set_add_marker(set, (enum marker)PARSE)};
        sample_set_put_attribute(set, &key, ATTRIBUTE_HOLDER, TEXT_VALUE(i ? "b" : "a"));
        cpu_ledger_add_sample(ledger, sampled.thread_serial, key, PERIOD_NS);
    }
    cpu_ledger_set_total(ledger, &sampled, 90);
    add_thread(ledger, origin_of(3, "web"), 7, PARSE, 0);
    set = settle(ledger);
    int64_t of_a = 0, of_b = 0;
    for (size_t i = 0; i < sample_set_row_count(set); i++) {
        const struct sample_row *row = sample_set_row(set, i);
        const char *text = sample_set_attribute(set, row->key, ATTRIBUTE_HOLDER).text;
        if (text)
            *(text[0] == 'a' ? &of_a : &of_b) += row->values[CPU_VALUE_NS];
    }
    assert_int_equal(of_a, 30);
    assert_int_equal(of_b, 60);
    assert_int_equal(time_of(set, 3, PARSE), 7);
    sample_set_free(set);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(samples_only_divide_a_threads_total),
        cmocka_unit_test(a_busy_thread_or_another_pool_lends_nothing),
        cmocka_unit_test(a_light_thread_borrows_its_own_recent_stacks_while_it_keeps_running),
        cmocka_unit_test(each_function_of_an_uneven_pool_gets_its_time_on_average),
        cmocka_unit_test(lost_samples_are_not_made_up_for_by_the_others),
        cmocka_unit_test(time_in_a_kernel_out_of_sight_is_not_given_to_a_function),
        cmocka_unit_test(a_full_ledger_keeps_every_total),
        cmocka_unit_test(time_follows_the_attributes_of_own_samples_and_none_is_lent),
    };
    process = process_identity_new(PID, (struct label[]){{"comm", "shop"}}, 1);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    process_identity_release(process);
    return failed;
}
