/* The cases that need several windows, or a stack of just such a depth. */
#include "batch/idle_waits.h"

#include "batch/idle_history.h"
#include "model/timeline.h"
#include "support/test.h"

enum function {
    OWN = 1,
    OTHER_OWN,
    RUN_WORKER,
    PARK,
    WAITPID,
    POLL,
    EPOLL
};

static void describe(struct code_source *source UNUSED, const uint64_t *addresses, size_t count, code_visitor *visit,
                     void *context)
{
    static const char *const names[] = {[OWN] = "handle",
                                        [OTHER_OWN] = "serve",
                                        [RUN_WORKER] = "java.util.concurrent.ThreadPoolExecutor.runWorker",
                                        [PARK] = "pthread_cond_wait",
                                        [WAITPID] = "waitpid",
                                        [POLL] = "poll",
                                        [EPOLL] = "epoll_wait"};
    for (size_t i = 0; i < count; i++)
        visit(context, i, &(struct code_line){.function = names[addresses[i]]}, 1);
}

static const struct code_source_ops ops = {.describe = describe};
static struct code_source shop = {.ops = &ops, .references = 1, .path = "/bin/shop", .build_id = "", .limit = 100};
static struct code_source libc = {.ops = &ops, .references = 1, .path = "/libc.so.6", .build_id = "", .limit = 100};
static struct code_source java = {.ops = &ops, .references = 1, .path = "[java]", .build_id = "", .limit = 100};

#define DEEP OWN, OWN, OWN, OWN, OWN
#define MOST_FRAMES 10

struct row {
    uint32_t kind;
    enum function stack[MOST_FRAMES]; /* from the leaf */
    int64_t count;
    enum awaited awaits;
    bool is_gc;
    bool is_ended_by_child;
    bool is_java;
};

struct recording {
    struct idle_history *history;
    uint64_t now_ns;
};

static struct sample_key add_row(struct sample_set *set, const struct sample_thread *thread, const struct row *row,
                                 const struct window *window)
{
    struct frame frames[MOST_FRAMES];
    size_t depth = 0;
    for (; row->stack[depth]; depth++)
        frames[depth] = (struct frame){!depth ? &libc : row->is_java ? &java : &shop, row->stack[depth]};
    if (row->is_java)
        frames[0].source = &java;
    struct sample_key key = {.thread = sample_set_add_thread(set, thread),
                             .stack = sample_set_add_stack(set, (struct stack){frames, depth}),
                             .variant = row->kind};
    sample_set_put_attribute(set, &key, ATTRIBUTE_AWAITS, NUMBER_VALUE(row->awaits));
    if (row->is_gc)
        sample_set_put_attribute(set, &key, ATTRIBUTE_CAUSE, TEXT_VALUE(CAUSE_GC));
    sample_set_values(set, key)[WAIT_VALUE_COUNT] += row->count;
    sample_set_values(set, key)[WAIT_VALUE_BLOCKED] += NS_PER_S;
    if (row->is_ended_by_child)
        timeline_add_wait(
            sample_set_timeline(set),
            (struct timed_wait){1, window->start_ns, window->end_ns, window->end_ns, key, {.waker = 2}, .weight = 1});
    return key;
}

/* One thread's next window, in which each row waits for a second. Whether the first is idle. */
static bool judge(struct recording *recording, const struct row *rows, size_t count)
{
    struct sample_set *set = sample_set_new(MIB);
    struct sample_thread thread = {.process = process_identity_new(7, &(struct label){"comm", "shop"}, 1), .tid = 7};
    struct closed_window closed = {.sets[PROFILE_OFFCPU] = set};
    closed.window.start_ns = recording->now_ns;
    closed.window.end_ns = recording->now_ns += count * NS_PER_S;
    struct sample_key first = add_row(set, &thread, &rows[0], &closed.window);
    for (size_t i = 1; i < count; i++)
        add_row(set, &thread, &rows[i], &closed.window);

    struct frame_symbols *symbols = frame_symbols_new(&closed);
    struct batch_settings settings = {.engine_name = "bpf", .idle_history = recording->history};
    struct wait_classifier classifier;
    wait_classifier_init(&classifier, symbols, &settings);
    struct thread_history history;
    assert_true(thread_history_init(&history, &closed));
    struct idle_waits *waits = idle_waits_new(&classifier, &closed, &history);
    assert_non_null(waits);
    bool is_idle = idle_waits_has(waits, set, first, wait_classifier_kind(&classifier, set, first));
    idle_waits_free(waits);
    thread_history_clear(&history);
    wait_classifier_clear(&classifier);
    frame_symbols_free(symbols);
    sample_set_free(set);
    process_identity_release(thread.process);
    return is_idle;
}

#define IS_IDLE(...) judge(*state, (struct row[]){__VA_ARGS__}, ARRAY_LENGTH(((struct row[]){__VA_ARGS__})))

static int begin(void **state)
{
    static struct recording recording;
    recording = (struct recording){idle_history_new(), 0};
    *state = &recording;
    return !recording.history;
}

static int end(void **state)
{
    idle_history_free(((struct recording *)*state)->history);
    return 0;
}

static void a_thread_that_is_stuck_in_a_job_or_deep_in_its_code_is_not_quiet(void **state)
{
    assert_true(IS_IDLE({WAIT_CONDITION, .stack = {PARK, OWN, OWN, OWN, OWN}}));
    for (int window = 0; window < 10; window++)
        assert_true(IS_IDLE({WAIT_CONDITION, .stack = {PARK, OWN}}));
    assert_false(IS_IDLE({WAIT_CONDITION, .stack = {PARK, OWN, RUN_WORKER}}));
    assert_false(IS_IDLE({WAIT_CONDITION, .stack = {PARK, OWN, RUN_WORKER}, 1, AWAITS_TIMEOUT}));
    assert_false(IS_IDLE({WAIT_CONDITION, .stack = {PARK, DEEP}}));
}

static void a_wait_for_a_child_is_part_of_a_job_unless_the_job_is_the_runtimes(void **state)
{
    assert_false(IS_IDLE({WAIT_OTHER, .stack = {WAITPID, OWN, RUN_WORKER}}));
    assert_false(IS_IDLE({WAIT_POLL, .stack = {POLL, DEEP, OWN, RUN_WORKER}}));
    assert_true(IS_IDLE({WAIT_POLL, .stack = {EPOLL, RUN_WORKER}, .is_java = true}));
}

static void a_deep_wait_for_a_child_is_a_masters_until_children_keep_ending_it(void **state)
{
    assert_true(IS_IDLE({WAIT_OTHER, .stack = {WAITPID, DEEP}}));
    assert_false(IS_IDLE({WAIT_OTHER, .stack = {WAITPID, DEEP}, 1}));
    assert_false(IS_IDLE({WAIT_OTHER, .stack = {WAITPID, DEEP}}));
    assert_true(IS_IDLE({WAIT_OTHER, .stack = {WAITPID, OWN}, 1}));
    for (int window = 0; window < 3; window++)
        IS_IDLE({WAIT_OTHER, .stack = {WAITPID, DEEP}});
    assert_true(IS_IDLE({WAIT_OTHER, .stack = {WAITPID, DEEP}}));
}

static void a_deep_poll_is_a_handlers_if_another_process_ends_it_but_an_event_loop_is_not(void **state)
{
    assert_true(IS_IDLE({WAIT_POLL, .stack = {POLL, DEEP}, 5}));
    assert_true(IS_IDLE({WAIT_POLL, .stack = {EPOLL, DEEP}, 5, .is_ended_by_child = true}));
    assert_false(IS_IDLE({WAIT_POLL, .stack = {POLL, DEEP}, 5, .is_ended_by_child = true}));
}

static void a_worker_that_no_longer_gets_to_wait_for_clients_keeps_its_home(void **state)
{
    assert_true(IS_IDLE({WAIT_POLL, .stack = {POLL, OTHER_OWN}, 5, AWAITS_WORK}));
    for (int window = 0; window < 10; window++)
        assert_false(IS_IDLE({WAIT_OTHER, .stack = {WAITPID, OWN, OTHER_OWN}}));
    assert_true(IS_IDLE({WAIT_POLL, .stack = {POLL, OTHER_OWN}, 5}));
}

static void a_read_of_standard_input_is_idle_wherever_else_its_thread_waits(void **state)
{
    assert_true(IS_IDLE({WAIT_OTHER, .stack = {POLL, OWN}, 1, AWAITS_INPUT},
                        {WAIT_POLL, .stack = {POLL, OTHER_OWN}, 5, AWAITS_WORK}));
}

static void a_collectors_pause_does_not_wake_a_quiet_thread(void **state)
{
    assert_true(IS_IDLE({WAIT_CONDITION, .stack = {PARK, OWN}, 5, AWAITS_TIMEOUT},
                        {WAIT_CONDITION, .stack = {PARK, OWN}, 1, .is_gc = true},
                        {WAIT_CONDITION, .stack = {PARK, OTHER_OWN}, 1, .is_gc = true}));
    assert_false(IS_IDLE({WAIT_CONDITION, .stack = {PARK, OWN}, 1, .is_gc = true}));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, begin, end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_thread_that_is_stuck_in_a_job_or_deep_in_its_code_is_not_quiet),
        TEST(a_wait_for_a_child_is_part_of_a_job_unless_the_job_is_the_runtimes),
        TEST(a_deep_wait_for_a_child_is_a_masters_until_children_keep_ending_it),
        TEST(a_deep_poll_is_a_handlers_if_another_process_ends_it_but_an_event_loop_is_not),
        TEST(a_worker_that_no_longer_gets_to_wait_for_clients_keeps_its_home),
        TEST(a_read_of_standard_input_is_idle_wherever_else_its_thread_waits),
        TEST(a_collectors_pause_does_not_wake_a_quiet_thread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
