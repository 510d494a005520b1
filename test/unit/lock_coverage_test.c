/* Rows without a stack neither invent lock time nor drop it in silence. */
#include "batch/lock_coverage.h"

#include <string.h>

#include "support/test.h"

enum function {
    LOCK = 1,
    CONDITION,
    GIL,
    NAMELESS
};

static void describe(struct code_source *source UNUSED, const uint64_t *addresses, size_t count, code_visitor *visit,
                     void *context)
{
    static const char *const names[] = {
        [LOCK] = "pthread_mutex_lock", [CONDITION] = "pthread_cond_wait", [GIL] = "take_gil", [NAMELESS] = "shop+0x40"};
    for (size_t i = 0; i < count; i++)
        visit(context, i, &(struct code_line){.function = names[addresses[i]]}, 1);
}

static const struct code_source_ops ops = {.describe = describe};
static struct code_source shop = {.ops = &ops, .references = 1, .path = "/bin/shop", .build_id = "", .limit = 100};

#define IN(function) ((struct frame){&shop, function})
#define UNDER(marker) ((struct frame){NULL, marker})

struct row {
    const char *thread_name;
    uint32_t variant;
    struct frame frame;
    int64_t count;
};

struct outcome {
    enum wait_kind last_kind;
    size_t gaps;
    size_t named_processes;
};

/* Each row waits for a second, in a window of ten. */
static struct outcome settle(const char *engine, const struct row *rows, size_t count)
{
    struct sample_set *set = sample_set_new(MIB);
    struct process_identity *process = process_identity_new(7, &(struct label){"comm", "shop"}, 1);
    struct sample_key key = {0};
    for (size_t i = 0; i < count; i++) {
        struct sample_thread thread = {.process = process, .tid = 7 + i};
        strncpy(thread.name, rows[i].thread_name, sizeof(thread.name) - 1);
        key = (struct sample_key){.thread = sample_set_add_thread(set, &thread),
                                  .stack = sample_set_add_stack(set, (struct stack){&rows[i].frame, 1}),
                                  .variant = rows[i].variant};
        sample_set_values(set, key)[WAIT_VALUE_COUNT] += rows[i].count;
        sample_set_values(set, key)[WAIT_VALUE_BLOCKED] += NS_PER_S;
    }
    struct closed_window closed = {.window.end_ns = 10 * NS_PER_S, .sets[PROFILE_LOCK] = set};
    struct frame_symbols *names = frame_symbols_new(&closed);
    struct batch_settings settings = {.engine_name = engine};
    struct wait_classifier classifier;
    struct error error;
    wait_classifier_init(&classifier, names, &settings);
    assert_int_equal(lock_coverage_settle(&classifier, &closed, &error), 0);

    const struct coverage *coverage = sample_set_coverage(set);
    struct outcome outcome = {wait_classifier_kind(&classifier, set, key), coverage->entries.count,
                              coverage->entries.count ? coverage->entries.items[0].pids.count : 0};
    wait_classifier_clear(&classifier);
    frame_symbols_free(names);
    sample_set_free(set);
    process_identity_release(process);
    return outcome;
}

#define SETTLE(...) SETTLE_IN("bpf", __VA_ARGS__)
#define SETTLE_IN(engine, ...) settle(engine, (struct row[]){__VA_ARGS__}, ARRAY_LENGTH(((struct row[]){__VA_ARGS__})))

static void check(struct outcome outcome, enum wait_kind last_kind, size_t gaps)
{
    assert_int_equal(outcome.last_kind, last_kind);
    assert_int_equal(outcome.gaps, gaps);
}

static void a_proved_lock_needs_no_stack(void **state UNUSED)
{
    check(SETTLE({"worker", WAIT_LOCK, UNDER(MARKER_TOTALS_ONLY), 5}), WAIT_LOCK, 0);
    check(SETTLE({"worker", WAIT_LOCK, UNDER(MARKER_LOST), 0}), WAIT_LOCK, 0);
}

static void a_likely_lock_without_a_stack_is_only_a_gap(void **state UNUSED)
{
    struct outcome lost = SETTLE({"worker", WAIT_MAYBE_LOCK, UNDER(MARKER_LOST), 5});
    struct outcome totals = SETTLE({"worker", WAIT_MAYBE_LOCK, UNDER(MARKER_TOTALS_ONLY), 5});
    check(lost, WAIT_CONDITION, 1);
    check(totals, WAIT_CONDITION, 1);
    assert_int_equal(lost.named_processes, 1);
    assert_int_equal(totals.named_processes, 0);
}

static void like_waits_that_all_were_for_locks_speak_for_the_unsampled(void **state UNUSED)
{
    check(SETTLE({"pool", WAIT_MAYBE_LOCK, IN(CONDITION), 0}, {"worker", WAIT_MAYBE_LOCK, IN(LOCK), 5},
                 {"worker", WAIT_MAYBE_LOCK, UNDER(MARKER_UNSAMPLED), 5}),
          WAIT_LOCK, 0);
    check(SETTLE({"worker", WAIT_CONDITION, IN(GIL), 5}, {"worker", WAIT_CONDITION, UNDER(MARKER_UNSAMPLED), 5}),
          WAIT_LOCK, 0);
}

static void they_do_not_speak_for_a_thread_that_never_woke_or_has_another_name(void **state UNUSED)
{
    check(SETTLE({"worker", WAIT_MAYBE_LOCK, IN(LOCK), 5}, {"worker", WAIT_MAYBE_LOCK, UNDER(MARKER_UNSAMPLED), 0}),
          WAIT_CONDITION, 1);
    check(SETTLE({"worker", WAIT_MAYBE_LOCK, IN(LOCK), 5}, {"pool", WAIT_MAYBE_LOCK, UNDER(MARKER_UNSAMPLED), 5}),
          WAIT_CONDITION, 1);
}

static void like_waits_of_both_sorts_leave_a_gap(void **state UNUSED)
{
    check(SETTLE({"worker", WAIT_CONDITION, IN(GIL), 5}, {"worker", WAIT_CONDITION, IN(CONDITION), 5},
                 {"worker", WAIT_CONDITION, UNDER(MARKER_UNSAMPLED), 5}),
          WAIT_CONDITION, 1);
}

static void like_waits_that_all_were_idle_leave_none(void **state UNUSED)
{
    check(SETTLE({"pool", WAIT_MAYBE_LOCK, IN(CONDITION), 5}, {"pool", WAIT_MAYBE_LOCK, UNDER(MARKER_UNSAMPLED), 5}),
          WAIT_CONDITION, 0);
}

static void a_nameless_futex_wait_is_a_gap_whatever_its_value(void **state UNUSED)
{
    check(SETTLE({"worker", WAIT_MAYBE_LOCK, IN(NAMELESS), 5}), WAIT_CONDITION, 1);
    check(SETTLE({"worker", WAIT_CONDITION, IN(NAMELESS), 5}), WAIT_CONDITION, 1);
    check(SETTLE({"worker", WAIT_TIMER, IN(NAMELESS), 5}), WAIT_TIMER, 0);
}

static void a_wait_that_the_perf_engine_missed_is_a_gap_where_the_thread_takes_locks(void **state UNUSED)
{
    struct row missed = {"worker", WAIT_OTHER, UNDER(MARKER_UNSAMPLED), 5};
    check(SETTLE_IN("perf", {"worker", WAIT_LOCK, IN(LOCK), 5}, missed), WAIT_OTHER, 1);
    check(SETTLE_IN("perf", {"worker", WAIT_CONDITION, IN(CONDITION), 5}, missed), WAIT_OTHER, 0);
    check(SETTLE({"worker", WAIT_LOCK, IN(LOCK), 5}, missed), WAIT_OTHER, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_proved_lock_needs_no_stack),
        cmocka_unit_test(a_likely_lock_without_a_stack_is_only_a_gap),
        cmocka_unit_test(like_waits_that_all_were_for_locks_speak_for_the_unsampled),
        cmocka_unit_test(they_do_not_speak_for_a_thread_that_never_woke_or_has_another_name),
        cmocka_unit_test(like_waits_of_both_sorts_leave_a_gap),
        cmocka_unit_test(like_waits_that_all_were_idle_leave_none),
        cmocka_unit_test(a_nameless_futex_wait_is_a_gap_whatever_its_value),
        cmocka_unit_test(a_wait_that_the_perf_engine_missed_is_a_gap_where_the_thread_takes_locks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
