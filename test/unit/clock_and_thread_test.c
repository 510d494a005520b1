#include <signal.h>
#include <sys/time.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/thread.h"
#include "support/test.h"

static void ignore(int number UNUSED)
{
}

static void signals_do_not_end_a_wait_early(void **state)
{
    (void)state;
    struct system_clock system;
    system_clock_init(&system);
    struct clock *clock = &system.clock;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);

    uint64_t deadline_ns = clock->now_ns(clock) + 20 * NS_PER_MS;
    assert_int_equal(clock->wait(clock, NULL, 0, deadline_ns), 0);
    assert_true(clock->now_ns(clock) >= deadline_ns);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

static void *wake(void *fd)
{
    wakeup_signal(*(int *)fd);
    return NULL;
}

static void a_wakeup_ends_waits_until_it_is_cleared(void **state)
{
    (void)state;
    struct system_clock system;
    system_clock_init(&system);
    struct clock *clock = &system.clock;
    int fd = wakeup_new(NULL);
    struct pollfd watched = {.fd = fd, .events = POLLIN};
    pthread_t thread;
    assert_int_equal(thread_start(&thread, "waker", wake, &fd, NULL), 0);

    assert_int_equal(clock->wait(clock, &watched, 1, CLOCK_NEVER), 1);
    pthread_join(thread, NULL);
    assert_int_equal(clock->wait(clock, &watched, 1, 0), 1);
    wakeup_clear(fd);
    assert_int_equal(clock->wait(clock, &watched, 1, 0), 0);
    file_close(&fd);
}

static void *read_mask(void *mask)
{
    pthread_sigmask(SIG_BLOCK, NULL, mask);
    return NULL;
}

static void a_started_thread_blocks_signals_and_its_starter_does_not(void **state)
{
    (void)state;
    sigset_t mask;
    sigemptyset(&mask);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    pthread_t thread;
    assert_int_equal(thread_start(&thread, "reader", read_mask, &mask, NULL), 0);
    pthread_join(thread, NULL);
    assert_true(sigismember(&mask, SIGINT) && sigismember(&mask, SIGPIPE));
    read_mask(&mask);
    assert_false(sigismember(&mask, SIGINT));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(signals_do_not_end_a_wait_early),
        cmocka_unit_test(a_wakeup_ends_waits_until_it_is_cleared),
        cmocka_unit_test(a_started_thread_blocks_signals_and_its_starter_does_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
