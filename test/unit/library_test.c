/* The public interface over the real engine, so that the sanitizers see both. */
#include "support/test.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/macros.h"
#include "quartet.h"

struct received {
    struct quartet *quartet;
    struct quartet_batch *batches[8];
    size_t count;
    int result_of_stop;
};

static void receive(void *context, struct quartet_batch *batch)
{
    struct received *received = context;
    if (received->count < ARRAY_LENGTH(received->batches))
        received->batches[received->count++] = quartet_batch_hold(batch);
    received->result_of_stop = quartet_stop(received->quartet, NULL);
}

static void start_or_skip(struct quartet *quartet)
{
    struct quartet_error error;
    int result = quartet_start(quartet, &error);
    if (result == -EPERM || result == -EACCES) {
        print_message("skipped: %s\n", error.message);
        quartet_free(quartet);
        skip();
    }
    if (result)
        fail_msg("%s", error.message);
}

static void misuse_gets_an_error(void **state UNUSED)
{
    struct quartet_error error;
    struct quartet_batch *batch;
    struct quartet *quartet = quartet_new();
    assert_int_equal(quartet_set(quartet, "colour", "red", &error), -ENOENT);
    assert_int_equal(quartet_set(quartet, "period", "0", &error), -EINVAL);
    assert_string_equal(error.message, "--period 0: must be at least 1s");
    assert_int_equal(quartet_snapshot(quartet, &batch, NULL), -ENOTCONN);
    assert_int_equal(quartet_stop(quartet, NULL), 0);
    assert_int_equal(quartet_start(NULL, NULL), -EINVAL);
    assert_int_equal(quartet_set(quartet, "pid", "2147483647", NULL), 0);
    assert_int_equal(quartet_start(quartet, NULL), -ESRCH);
    quartet_free(quartet);
    quartet_free(NULL);
}

static void a_profiler_is_reconfigured_restarted_and_started_again(void **state UNUSED)
{
    struct quartet *quartet = quartet_new();
    struct received received = {.quartet = quartet};
    assert_int_equal(quartet_set(quartet, "period", "1h", NULL), 0);
    assert_int_equal(quartet_set(quartet, "flush-timeout", "1m", NULL), 0);
    assert_int_equal(quartet_on_batch(quartet, receive, &received, NULL), 0);
    start_or_skip(quartet);
    assert_int_equal(quartet_start(quartet, NULL), -EBUSY);
    assert_int_equal(quartet_set(quartet, "service", "other", NULL), -EBUSY);

    struct quartet_batch *snapshot;
    char *status;
    assert_int_equal(quartet_snapshot(quartet, &snapshot, NULL), 0);
    assert_int_equal(quartet_set(quartet, "frequency", "250", NULL), 0);
    assert_int_equal(quartet_disable(quartet, "lock", NULL), 0);
    assert_int_equal(quartet_restart(quartet, NULL), 0);
    assert_int_equal(quartet_stop(quartet, NULL), 0);
    assert_int_equal(quartet_start(quartet, NULL), 0);
    assert_int_equal(quartet_status(quartet, &status, NULL), 0);
    assert_non_null(strstr(status, "\"frequency_hz\": 250"));
    free(status);
    quartet_free(quartet);

    assert_int_equal(received.result_of_stop, -EDEADLK);
    assert_int_equal(received.count, 5);
    assert_int_equal(quartet_batch_start_ns(snapshot), quartet_batch_start_ns(received.batches[0]));
    assert_int_equal(quartet_batch_end_ns(received.batches[0]), quartet_batch_start_ns(received.batches[1]));
    quartet_batch_release(snapshot);
    for (size_t i = 0; i < received.count; i++) {
        assert_int_equal(quartet_batch_seq(received.batches[i]), i);
        assert_memory_equal(quartet_batch_profile(received.batches[i], "cpu", NULL), "\x1f\x8b", 2);
        assert_int_equal(!quartet_batch_profile(received.batches[i], "lock", NULL), i == 2 || i == 3);
        quartet_batch_release(received.batches[i]);
    }
}

static void a_child_of_fork_cannot_disturb_its_parents_profiler(void **state UNUSED)
{
    struct quartet *quartet = quartet_new();
    assert_int_equal(quartet_set(quartet, "profiles", "cpu", NULL), 0);
    assert_int_equal(quartet_set(quartet, "flush-timeout", "1m", NULL), 0);
    start_or_skip(quartet);
    pid_t child = fork();
    if (child == 0) {
        int result = quartet_stop(quartet, NULL);
        quartet_free(quartet);
        _exit(result != -ECHILD);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    struct quartet_batch *snapshot;
    assert_int_equal(quartet_snapshot(quartet, &snapshot, NULL), 0);
    quartet_batch_release(snapshot);
    assert_int_equal(quartet_stop(quartet, NULL), 0);
    quartet_free(quartet);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(misuse_gets_an_error),
        cmocka_unit_test(a_profiler_is_reconfigured_restarted_and_started_again),
        cmocka_unit_test(a_child_of_fork_cannot_disturb_its_parents_profiler),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
