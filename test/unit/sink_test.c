#include "deliver/sink.h"

#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/text.h"
#include "base/thread.h"
#include "support/made_batch.h"

#define MAX_ATTEMPTS 400
#define PROFILE_BYTES 3000
#define OUTAGE_END_NS (7200 * NS_PER_S)

struct rig;
typedef enum verdict script(struct rig *rig, struct attempt *attempt);

/* A destination that follows a script, and a clock that jumps to each deadline. */
struct rig {
    struct destination destination;
    struct clock clock;
    script *answer;
    enum verdict failure; /* for the scripts that take one */
    atomic_bool is_held;  /* attempts hang */
    atomic_uint started;
    unsigned count;
    unsigned failures_after_outage;
    uint64_t times_ns[MAX_ATTEMPTS];
    char arrived[MAX_ATTEMPTS]; /* each seq, and a space */
    _Atomic uint64_t now_ns;
    struct sink_config config;
    struct sink *sink;
    char *folder;
};

static uint64_t read_clock(struct clock *clock)
{
    return CONTAINER_OF(clock, struct rig, clock)->now_ns;
}

static int jump(struct clock *clock, struct pollfd *fds, size_t count, uint64_t deadline_ns)
{
    int ready = poll(fds, count, deadline_ns == CLOCK_NEVER ? -1 : 0);
    if (!ready)
        CONTAINER_OF(clock, struct rig, clock)->now_ns = deadline_ns;
    return ready;
}

static enum verdict follow_script(struct destination *destination, struct attempt *attempt)
{
    struct rig *rig = CONTAINER_OF(destination, struct rig, destination);
    error_set(&attempt->error, "as scripted");
    attempt->failed_range = (struct item_range){0, 1};
    rig->started++;
    while (rig->is_held) {
        if (poll(&(struct pollfd){attempt->cancel_fd, POLLIN, 0}, 1, 1))
            return VERDICT_UNAVAILABLE;
    }
    if (attempt->progress->settled.count)
        return VERDICT_ACCEPTED;
    rig->times_ns[rig->count++ % MAX_ATTEMPTS] = rig->now_ns;
    enum verdict verdict = rig->answer ? rig->answer(rig, attempt) : VERDICT_ACCEPTED;
    size_t length = strlen(rig->arrived);
    if (verdict == VERDICT_ACCEPTED)
        snprintf(rig->arrived + length, sizeof(rig->arrived) - length, "%u ", (unsigned)attempt->batch->seq);
    return verdict;
}

static void keep_destination(struct destination *destination UNUSED)
{
}

static int make_rig(void **state)
{
    struct rig *rig = *state = calloc(1, sizeof(*rig));
    rig->destination = (struct destination){.name = "rig", .attempt = follow_script, .free = keep_destination};
    rig->clock = (struct clock){read_clock, read_clock, jump};
    rig->folder = test_folder_new();
    rig->config = (struct sink_config){
        .clock = &rig->clock,
        .backlog = {.max_memory_bytes = MIB, .spool_name = "rig", .max_spool_bytes = MIB},
        .changed_fd = wakeup_new(NULL),
    };
    return 0;
}

static int free_rig(void **state)
{
    struct rig *rig = *state;
    sink_free(rig->sink);
    close(rig->config.changed_fd);
    test_folder_remove(rig->folder);
    free(rig);
    return 0;
}

/* Starts the sink anew, with its attempts hanging. */
static void start(struct rig *rig)
{
    sink_free(rig->sink);
    rig->is_held = true;
    rig->sink = sink_new(&rig->destination, &rig->config, NULL);
    assert_non_null(rig->sink);
}

static void submit(struct rig *rig, uint64_t first_seq, uint64_t end_seq)
{
    for (uint64_t seq = first_seq; seq < end_seq; seq++) {
        struct batch *batch = made_batch(seq, PROFILE_BYTES);
        sink_submit(rig->sink, batch);
        batch_release(batch);
    }
}

#define WAIT_FOR(condition) \
    while (!(condition))    \
    usleep(200)

static struct sink_status drain(struct rig *rig)
{
    rig->is_held = false;
    WAIT_FOR(!sink_read_status(rig->sink).queued);
    return sink_read_status(rig->sink);
}

static enum verdict down_for_12_attempts(struct rig *rig, struct attempt *attempt UNUSED)
{
    return rig->count <= 12 ? VERDICT_UNAVAILABLE : VERDICT_ACCEPTED;
}

static void waits_double_up_to_30_s_with_jitter_and_the_order_holds(void **state)
{
    struct rig *rig = *state;
    rig->answer = down_for_12_attempts;
    start(rig);
    submit(rig, 0, 4);
    assert_int_equal(drain(rig).failed_attempts, 12);
    assert_string_equal(rig->arrived, "0 1 2 3 ");
    for (unsigned i = 0; i < 12; i++) {
        uint64_t most_ns = MIN(250 * NS_PER_MS << i, 30 * NS_PER_S);
        assert_in_range(rig->times_ns[i + 1] - rig->times_ns[i], most_ns / 2, most_ns);
    }
    assert_int_not_equal(rig->times_ns[12] - rig->times_ns[11], rig->times_ns[11] - rig->times_ns[10]);
    assert_int_equal(rig->times_ns[15], rig->times_ns[12]);
}

static enum verdict ask_for_a_minute_and_then_a_day(struct rig *rig, struct attempt *attempt)
{
    attempt->retry_after_ns = (rig->count == 1 ? 60 : 86400) * NS_PER_S;
    return rig->count <= 2 ? VERDICT_THROTTLED : VERDICT_ACCEPTED;
}

static void retry_after_holds_even_in_a_flush_but_not_beyond_10_minutes(void **state)
{
    struct rig *rig = *state;
    rig->answer = ask_for_a_minute_and_then_a_day;
    start(rig);
    submit(rig, 0, 1);
    sink_set_flushing(rig->sink, true);
    drain(rig);
    assert_in_range(rig->times_ns[1] - rig->times_ns[0], 60 * NS_PER_S, 61 * NS_PER_S);
    assert_in_range(rig->times_ns[2] - rig->times_ns[1], 600 * NS_PER_S, 601 * NS_PER_S);
}

static const enum verdict failures[] = {VERDICT_SERVER_ERROR, VERDICT_THROTTLED, VERDICT_UNAVAILABLE, VERDICT_DENIED};

static void start_failing_with(struct rig *rig, enum verdict failure, script *answer)
{
    rig->destination.has_rotating_credentials = true;
    start(rig);
    rig->failure = failure;
    rig->answer = answer;
    rig->count = 0;
    rig->arrived[0] = '\0';
}

static enum verdict break_on_the_first_two(struct rig *rig, struct attempt *attempt)
{
    attempt->was_sent = true;
    attempt->retry_after_ns = rig->failure == VERDICT_THROTTLED ? 60 * NS_PER_S : 0;
    return attempt->batch->seq < 2 ? rig->failure : VERDICT_ACCEPTED;
}

static void batches_that_break_the_server_are_overtaken_and_then_given_up(void **state)
{
    struct rig *rig = *state;
    for (size_t i = 0; i < ARRAY_LENGTH(failures); i++) {
        start_failing_with(rig, failures[i], break_on_the_first_two);
        uint64_t start_ns = rig->now_ns;
        submit(rig, 0, 24);
        assert_int_equal(drain(rig).refused, 2);
        assert_string_equal(rig->arrived, "2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 ");
        assert_in_range(rig->now_ns - start_ns, 1800 * NS_PER_S, 3600 * NS_PER_S);
    }
}

static enum verdict fail_two_in_three(struct rig *rig, struct attempt *attempt)
{
    attempt->was_sent = true;
    return XXH3_64bits(&rig->count, sizeof(rig->count)) % 3 ? rig->failure : VERDICT_ACCEPTED;
}

static void a_server_that_fails_at_random_costs_no_batch(void **state)
{
    struct rig *rig = *state;
    for (size_t i = 0; i < ARRAY_LENGTH(failures); i++) {
        start_failing_with(rig, failures[i], fail_two_in_three);
        submit(rig, 0, 100);
        assert_int_equal(drain(rig).delivered, 100);
    }
}

static enum verdict break_for_200_attempts(struct rig *rig, struct attempt *attempt)
{
    attempt->was_sent = true;
    return rig->count <= 200 ? rig->failure : VERDICT_ACCEPTED;
}

static void a_long_outage_costs_no_batch_whatever_its_status(void **state)
{
    struct rig *rig = *state;
    for (size_t i = 0; i < ARRAY_LENGTH(failures); i++) {
        start_failing_with(rig, failures[i], break_for_200_attempts);
        submit(rig, 0, 12);
        assert_int_equal(drain(rig).dropped, 0);
        assert_string_equal(rig->arrived, "0 1 2 3 4 5 6 7 8 9 10 11 ");
    }
}

/* The first batch is unlucky until it is deferred. An outage follows, and one more failure after it. */
static enum verdict break_for_hours_behind_a_deferred_batch(struct rig *rig, struct attempt *attempt)
{
    attempt->was_sent = true;
    if (attempt->batch->seq == 0)
        return rig->now_ns < OUTAGE_END_NS || rig->failures_after_outage++ == 0 ? rig->failure : VERDICT_ACCEPTED;
    return attempt->batch->seq < 3 || rig->now_ns >= OUTAGE_END_NS ? VERDICT_ACCEPTED : VERDICT_UNAVAILABLE;
}

static void an_outage_does_not_count_against_a_deferred_batch(void **state)
{
    struct rig *rig = *state;
    start_failing_with(rig, VERDICT_THROTTLED, break_for_hours_behind_a_deferred_batch);
    submit(rig, 0, 24);
    assert_int_equal(drain(rig).delivered, 24);
    assert_int_equal(rig->failures_after_outage, 2);
}

static void a_hanging_destination_costs_the_oldest_batches_and_bounded_memory(void **state)
{
    struct rig *rig = *state;
    rig->config.backlog.max_memory_bytes = 14000;
    start(rig);
    submit(rig, 0, 1);
    WAIT_FOR(rig->started);
    for (uint64_t seq = 1; seq < 1000; seq++) {
        submit(rig, seq, seq + 1);
        assert_true(sink_read_status(rig->sink).memory_bytes <= 14000);
    }
    struct sink_status status = drain(rig);
    assert_string_equal(rig->arrived, "0 997 998 999 ");
    assert_int_equal(status.evicted, 996);
    assert_int_equal(status.memory_bytes, 0);
}

static void first_tries_are_spread(void **state)
{
    struct rig *rig = *state;
    rig->config.spread_ns = 4 * NS_PER_S;
    start(rig);
    submit(rig, 0, 1);
    drain(rig);
    assert_in_range(rig->times_ns[0], 1, 4 * NS_PER_S);
}

static void batches_reach_the_spool_while_an_attempt_hangs_and_the_next_run_sends_them(void **state)
{
    struct rig *rig = *state;
    rig->config.backlog.spool_root = rig->folder;
    start(rig);
    submit(rig, 5, 8);
    WAIT_FOR(sink_read_status(rig->sink).spooled == 3);
    assert_int_equal(sink_read_status(rig->sink).memory_bytes, 0);
    submit(rig, 8, 10);
    /* The order is that of arrival, even where the clock has stepped back. */
    start(rig);
    submit(rig, 0, 2);
    assert_int_equal(drain(rig).spool_bytes, 0);
    assert_string_equal(rig->arrived, "5 6 7 8 9 0 1 ");
}

static void batches_that_the_disk_refused_are_spooled_once_it_has_room(void **state)
{
    struct rig *rig = *state;
    rig->config.backlog.spool_root = rig->folder;
    start(rig);
    submit(rig, 0, 1);
    WAIT_FOR(rig->started);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, usual.rlim_max});
    submit(rig, 1, 3);
    WAIT_FOR(sink_read_status(rig->sink).spool_write_failures >= 2);
    setrlimit(RLIMIT_FSIZE, &usual);
    submit(rig, 3, 4);
    WAIT_FOR(sink_read_status(rig->sink).spooled == 4);
    start(rig);
    drain(rig);
    assert_string_equal(rig->arrived, "0 1 2 3 ");
}

static void a_full_spool_drops_what_was_set_aside_before_what_waits(void **state)
{
    struct rig *rig = *state;
    rig->config.backlog.spool_root = rig->folder;
    rig->config.backlog.max_spool_bytes = 3 * 4096;
    start(rig);
    made_file(rig->folder, "rig/0000000000000001.batch", "junk", 4);
    made_file(rig->folder, "rig/unfinished", "half", 4);
    start(rig);
    char *spool = text_format("%s/rig", rig->folder);
    WAIT_FOR(sink_read_status(rig->sink).corrupt == 1);
    assert_listing(spool, "0000000000000001.corrupt ");
    submit(rig, 0, 3);
    WAIT_FOR(sink_read_status(rig->sink).spooled == 3 && rig->started);
    assert_int_equal(sink_read_status(rig->sink).evicted, 0);
    submit(rig, 3, 4);
    WAIT_FOR(sink_read_status(rig->sink).evicted == 1 && sink_read_status(rig->sink).spooled == 3);
    drain(rig);
    assert_string_equal(rig->arrived, "0 2 3 ");
    assert_listing(spool, "");
    free(spool);
}

#define RIG_TEST(name) cmocka_unit_test_setup_teardown(name, make_rig, free_rig)

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(waits_double_up_to_30_s_with_jitter_and_the_order_holds),
        RIG_TEST(retry_after_holds_even_in_a_flush_but_not_beyond_10_minutes),
        RIG_TEST(batches_that_break_the_server_are_overtaken_and_then_given_up),
        RIG_TEST(a_server_that_fails_at_random_costs_no_batch),
        RIG_TEST(a_long_outage_costs_no_batch_whatever_its_status),
        RIG_TEST(an_outage_does_not_count_against_a_deferred_batch),
        RIG_TEST(a_hanging_destination_costs_the_oldest_batches_and_bounded_memory),
        RIG_TEST(first_tries_are_spread),
        RIG_TEST(batches_reach_the_spool_while_an_attempt_hangs_and_the_next_run_sends_them),
        RIG_TEST(batches_that_the_disk_refused_are_spooled_once_it_has_room),
        RIG_TEST(a_full_spool_drops_what_was_set_aside_before_what_waits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
