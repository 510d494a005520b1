/* Times never change a total, and what they say of a stretch of time is right on average however they were thinned. */
#include "pprof/times.h"

#include <math.h>
#include <string.h>

#include "batch/sample_times.h"
#include "batch/times_budget.h"
#include "pprof/gzip.h"
#include "support/property.h"

#define WINDOW_NS (10 * NS_PER_S)
#define START_NS (100 * NS_PER_S)

static void assert_near(double value, double truth, double tolerance)
{
    if (fabs(value - truth) > tolerance * truth)
        fail_msg("%g is not within %g of %g", value, tolerance, truth);
}

static void add_list(struct profile_times *times, const struct timed_event *events, uint32_t count)
{
    struct event_list list = {(uint32_t)times->events.count, .count = count};
    for (uint32_t i = 0; i < count; i++) {
        list.weight += events[i].weight;
        assert_true(array_push(&times->events, events[i]));
    }
    assert_true(array_push(&times->lists, list) && array_push(&times->list_of_sample, (uint32_t)times->lists.count));
}

/* The share of a sample's value that begins in the range. */
static double share_in(const struct profile_times *times, size_t sample, uint64_t from_ns, uint64_t to_ns)
{
    const struct event_list *list = times_of_sample(times, sample);
    double sum = 0;
    for (uint32_t i = 0; list && i < list->count; i++) {
        const struct timed_event *event = &times->events.items[list->first + i];
        sum += event->start_ns >= from_ns && event->start_ns < to_ns ? event->weight / list->weight : 0;
    }
    return sum;
}

static int decode_plain(const void *bytes, size_t size, struct times *times, struct error *error)
{
    struct blob blob;
    assert_int_equal(gzip_pack(bytes, size, &blob, NULL), 0);
    int result = times_decode(&blob, NS_PER_MS, times, error);
    free(blob.bytes);
    return result;
}

/* Every later release has to read these bytes. They come from proto/times.proto, not from the writer. */
static const char stored[] = "\x22\x22"             /* offcpu */
                             "\x0a\x03\x00\x02\x00" /* one sample without a list, and two that share one */
                             "\x12\x01\x02"
                             "\x1a\x01\x14"
                             "\x22\x01\x00"
                             "\x2a\x02\x05\x64"
                             "\x32\x02\x0a\x0a"
                             "\x3a\x02\x00\x46"
                             "\x42\x02\x07\x00"
                             "\x48\x01"
                             "\x50\x01" /* fields of a later release */
                             "\x2a\x00";

static void stored_times_stay_readable(void **state UNUSED)
{
    struct times times;
    assert_int_equal(decode_plain(stored, sizeof(stored) - 1, &times, NULL), 0);
    const struct profile_times *offcpu = &times.of[PROFILE_OFFCPU];
    assert_true(offcpu->is_thinned);
    assert_null(times_of_sample(offcpu, 0));
    assert_null(times_of_sample(offcpu, 3));
    assert_int_equal(offcpu->events.items[0].waker_tid, 7);
    timed_value_list values = {0};
    assert_true(times_divide(offcpu, 2, 1000, false, &values));
    static const struct timed_value expected[] = {{0, 200}, {5000, 100}, {105000, 700}};
    assert_int_equal(values.count, ARRAY_LENGTH(expected));
    assert_memory_equal(values.items, expected, sizeof(expected));
    array_clear(&values);
    times_clear(&times);
}

static void damage_is_refused_by_name(void **state UNUSED)
{
    static const struct {
        size_t offset;
        char byte;
        const char *cause;
    } faults[] = {{5, 4, "no such list"}, {9, 3, "cut short"}, {9, 0, "empty"}, {1, 0x7f, "malformed"}};
    for (size_t i = 0; i < ARRAY_LENGTH(faults); i++) {
        char bytes[sizeof(stored)];
        memcpy(bytes, stored, sizeof(stored));
        bytes[faults[i].offset] = faults[i].byte;
        struct times times;
        struct error error;
        assert_int_equal(decode_plain(bytes, sizeof(stored) - 1, &times, &error), -1);
        assert_non_null(strstr(error.text, faults[i].cause));
    }
}

static void add_random_waits(struct profile_times *times, uint32_t count, unsigned *seed)
{
    struct timed_event *events = calloc(count, sizeof(*events));
    uint64_t step_ns = WINDOW_NS / count;
    for (uint32_t i = 0; i < count; i++) {
        uint64_t length_ns = 1 + (uint64_t)rand_r(seed) % (step_ns / 2);
        events[i] = (struct timed_event){i * step_ns + (uint64_t)rand_r(seed) % (step_ns / 2), length_ns,
                                         (double)length_ns * (1 + rand_r(seed) % 3), (uint32_t)rand_r(seed) % 4};
    }
    add_list(times, events, count);
    free(events);
}

static void the_parts_of_a_value_add_up_within_the_budget(unsigned seed)
{
    struct times made = {0}, read;
    struct profile_times *offcpu = &made.of[PROFILE_OFFCPU];
    for (int i = 0; i < 20; i++)
        add_random_waits(offcpu, 1 + (uint32_t)rand_r(&seed) % 2000, &seed);
    for (int i = 0; i < 2 * TIMES_MAX_SHARING; i++)
        assert_true(array_push(&offcpu->list_of_sample, 1));
    struct batch *batch = batch_new();
    assert_int_equal(times_budget_write(&made, batch, NULL), 0);
    assert_in_range(batch->times.size, 16 * KIB, 32 * KIB);
    assert_int_equal(times_decode(&batch->times, WINDOW_NS, &read, NULL), 0);
    assert_true(read.of[PROFILE_OFFCPU].is_thinned);
    timed_value_list values = {0};
    for (size_t sample = 0; sample < 22; sample++) {
        int64_t value = sample ? rand_r(&seed) : INT64_MAX, sum = 0;
        assert_true(times_divide(&read.of[PROFILE_OFFCPU], sample, value, sample % 2, &values));
        for (size_t i = 0; i < values.count; i++) {
            assert_true(values.items[i].value > 0 && values.items[i].time_ns < WINDOW_NS);
            sum += values.items[i].value;
        }
        assert_int_equal(sum, value);
    }
    array_clear(&values);
    times_clear(&made);
    times_clear(&read);
    batch_release(batch);
}

static void thinning_to_one_event_a_list_has_no_bias(void **state UNUSED)
{
    enum {
        LISTS = 20000
    };
    struct times times = {0};
    struct profile_times *lock = &times.of[PROFILE_LOCK];
    for (uint64_t i = 0; i < LISTS; i++)
        add_list(lock, (struct timed_event[]){{i, 1, 1e3, 0}, {NS_PER_S, 1, 7e3, 0}, {2 * NS_PER_S, 1, 2e3, 0}}, 3);
    assert_true(times_budget_thin(lock, 0));
    assert_int_equal(lock->events.count, LISTS);
    double shares[3] = {0};
    for (size_t sample = 0; sample < LISTS; sample++)
        for (uint64_t s = 0; s < 3; s++)
            shares[s] += share_in(lock, sample, s * NS_PER_S, (s + 1) * NS_PER_S) / LISTS;
    assert_near(shares[0], 0.1, 0.07);
    assert_near(shares[1], 0.7, 0.02);
    assert_near(shares[2], 0.2, 0.05);
    times_clear(&times);
}

static void make(struct sample_set *set, enum profile_kind kind, sample_source_list *sources, struct times *times)
{
    struct closed_window closed = {.window = {START_NS, START_NS + WINDOW_NS, .profiles = PROFILE_BIT(kind)}};
    closed.sets[kind] = set;
    assert_true(sample_times_make(&closed, &(struct thread_history){0}, kind, sources, &times->of[kind]));
    array_clear(sources);
    sample_set_free(set);
}

/* Were a row without a time spread over the window, most of this burst would leave its second. */
static void rows_that_a_full_timeline_dropped_keep_a_time(void **state UNUSED)
{
    enum {
        BURST_ROWS = 1000,
        STEADY_SAMPLES = 50000
    };
    struct sample_set *set = sample_set_new(300 * KIB);
    sample_source_list sources = {0};
    for (uint32_t row = 0; row <= BURST_ROWS; row++)
        assert_true(array_push(&sources, (struct sample_source){set, {.stack = row}, .value = 1e7}));
    for (uint32_t i = 0; i < STEADY_SAMPLES; i++) {
        uint64_t time_ns = START_NS + i * (WINDOW_NS / STEADY_SAMPLES);
        timeline_add_stack(sample_set_timeline(set), (struct timed_stack){1, time_ns, .weight = 1});
        if (i < BURST_ROWS)
            timeline_add_stack(sample_set_timeline(set), (struct timed_stack){2, time_ns, {.stack = i + 1}, 1});
    }
    struct times times = {0};
    make(set, PROFILE_CPU, &sources, &times);
    assert_true(times.of[PROFILE_CPU].is_thinned);
    assert_near(share_in(&times.of[PROFILE_CPU], 0, 0, WINDOW_NS / 2), 0.5, 0.1);
    for (size_t row = 1; row <= BURST_ROWS; row++)
        assert_near(share_in(&times.of[PROFILE_CPU], row, 0, NS_PER_S), 1, 1e-9);
    times_clear(&times);
}

static void a_borrowed_stack_comes_with_its_lenders_times(void **state UNUSED)
{
    struct sample_set *set = sample_set_new(MIB);
    sample_source_list sources = {0};
    for (uint32_t thread = 0; thread < 3; thread++)
        assert_true(array_push(
            &sources,
            (struct sample_source){set, {thread, .stack = thread == 2 ? 6 : 5}, .may_borrow = true, .value = 1e6}));
    timeline_add_stack(sample_set_timeline(set), (struct timed_stack){1, START_NS + NS_PER_S, {.stack = 5}, 1});
    struct times times = {0};
    make(set, PROFILE_CPU, &sources, &times);
    assert_false(times_of_sample(&times.of[PROFILE_CPU], 0)->is_borrowed);
    assert_true(times_of_sample(&times.of[PROFILE_CPU], 1)->is_borrowed);
    assert_near(share_in(&times.of[PROFILE_CPU], 1, NS_PER_S, NS_PER_S + 1), 1, 1e-9);
    assert_null(times_of_sample(&times.of[PROFILE_CPU], 2));
    times_clear(&times);
}

static void add_wait(struct sample_set *set, struct sample_key key, uint64_t start_ms, uint64_t woken_ms,
                     uint64_t end_ms, float weight)
{
    timeline_add_wait(sample_set_timeline(set),
                      (struct timed_wait){
                          1, START_NS + start_ms * NS_PER_MS, woken_ms ? START_NS + woken_ms * NS_PER_MS : WAIT_ONGOING,
                          end_ms ? START_NS + end_ms * NS_PER_MS : WAIT_ONGOING, key, .weight = weight});
}

static void sure_waits_keep_their_length_and_an_open_one_takes_no_more(void **state UNUSED)
{
    struct sample_set *set = sample_set_new(MIB);
    struct sample_key ended = {.stack = 5, .variant = WAIT_TIMER}, open = {.stack = 6, .variant = WAIT_TIMER};
    add_wait(set, ended, 0, 300, 310, 1);
    add_wait(set, ended, 2000, 2001, 2002, 5000);
    add_wait(set, open, 9990, 0, 0, 1);
    sample_source_list sources = {0};
    assert_true(array_push(&sources, (struct sample_source){set, ended, SPAN_BLOCKED, .value = 1e9}) &&
                array_push(&sources, (struct sample_source){set, ended, SPAN_RUNNABLE, .value = 1e8}) &&
                array_push(&sources, (struct sample_source){set, open, SPAN_BLOCKED, .value = 1e9}));
    struct times times = {0};
    make(set, PROFILE_OFFCPU, &sources, &times);
    const struct profile_times *offcpu = &times.of[PROFILE_OFFCPU];
    assert_near(share_in(offcpu, 0, 0, 1), 0.3, 1e-9);
    assert_near(share_in(offcpu, 1, 300 * NS_PER_MS, 301 * NS_PER_MS), 0.1, 1e-9);
    assert_near(share_in(offcpu, 2, 0, WINDOW_NS), 0.01, 1e-9);
    times_clear(&times);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stored_times_stay_readable),
        cmocka_unit_test(damage_is_refused_by_name),
        property_test(the_parts_of_a_value_add_up_within_the_budget, 5),
        cmocka_unit_test(thinning_to_one_event_a_list_has_no_bias),
        cmocka_unit_test(rows_that_a_full_timeline_dropped_keep_a_time),
        cmocka_unit_test(a_borrowed_stack_comes_with_its_lenders_times),
        cmocka_unit_test(sure_waits_keep_their_length_and_an_open_one_takes_no_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
