/* ping_pong ROUNDS: two threads on one CPU wake each other through pipes, a few calls deep. Prints the time that took,
 * and how many context switches the kernel counted. */
#include <sched.h>

#include "thread_times.h"

static uint64_t rounds;
static int there[2], back[2];

static NAMED void exchange(int read_fd, int write_fd, int depth)
{
    char byte;
    if (depth > 0)
        exchange(read_fd, write_fd, depth - 1);
    else
        REQUIRE(read(read_fd, &byte, 1) == 1 && write(write_fd, &byte, 1) == 1);
    KEEP_FRAME();
}

static void *answer(void *unused)
{
    for (uint64_t round = 0; round < rounds; round++)
        exchange(there[0], back[1], 6);
    return unused;
}

int main(int argc, char **argv)
{
    rounds = number_argument(argc, argv, 1);
    cpu_set_t one_cpu;
    CPU_ZERO(&one_cpu);
    CPU_SET(sched_getcpu(), &one_cpu);
    REQUIRE(sched_setaffinity(0, sizeof(one_cpu), &one_cpu) == 0);
    REQUIRE(pipe(there) == 0 && pipe(back) == 0);
    pthread_t other = start_thread("answer", answer, NULL);
    wait_for_go();

    uint64_t start_ns = wall_ns(), switches_before = context_switches();
    REQUIRE(write(there[1], "x", 1) == 1);
    for (uint64_t round = 0; round < rounds; round++)
        exchange(back[0], there[1], 6);
    pthread_join(other, NULL);
    print_figure("elapsed_ns", wall_ns() - start_ns);
    print_figure("switches", context_switches() - switches_before);
    return 0;
}
