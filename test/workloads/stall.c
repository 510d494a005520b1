/* Sixty-four threads wait for work while one makes many short waits and a single long one, and another waits on a
 * pipe that stands for a lock of its own. Prints when the long wait began, and the lengths. */
#include <poll.h>

#include "workload.h"

static int turn[2];

static void *wait_for_work(void *unused)
{
    for (;;)
        poll(&(struct pollfd){.fd = turn[1], .events = POLLPRI}, 1, 400);
    return unused;
}

NAMED static void short_pause(void)
{
    sleep_ns(MS / 10);
}

NAMED static void rotate_log(void)
{
    uint64_t start_ns = clock_ns(CLOCK_REALTIME);
    sleep_ns(285 * MS);
    print_figure("stall", clock_ns(CLOCK_REALTIME) - start_ns);
    print_figure("stall_start", start_ns);
}

NAMED static void *take_turn(void *unused)
{
    char token;
    uint64_t start_ns = wall_ns();
    REQUIRE(read(turn[0], &token, 1) == 1);
    print_figure("turn", wall_ns() - start_ns);
    return unused;
}

int main(void)
{
    REQUIRE(pipe(turn) == 0);
    for (int i = 0; i < 64; i++)
        start_thread("idle", wait_for_work, NULL);
    pthread_t patient = start_thread("patient", take_turn, NULL);
    for (int i = 0; i < 2000; i++) {
        short_pause();
        if (i == 500)
            REQUIRE(write(turn[1], "", 1) == 1);
        if (i == 1000)
            rotate_log();
    }
    pthread_join(patient, NULL);
    return 0;
}
