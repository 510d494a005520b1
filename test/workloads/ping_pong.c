/* ping_pong ROUNDS: two threads on one CPU wake each other through pipes, a few calls deep. For each line of input they
 * do so ROUNDS times, and it prints the nanoseconds for each context switch that the kernel counted. */
#include "cpus.h"
#include "thread_times.h"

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
    for (;;)
        exchange(there[0], back[1], 6);
    return unused;
}

int main(int argc, char **argv)
{
    uint64_t rounds = number_argument(argc, argv, 1);
    move_to(sched_getcpu());
    REQUIRE(pipe(there) == 0 && pipe(back) == 0);
    start_thread("answer", answer, NULL);
    REQUIRE(write(there[1], "x", 1) == 1);
    puts("ready");
    fflush(stdout);

    for (char line[16]; fgets(line, sizeof(line), stdin);) {
        uint64_t start_ns = wall_ns(), switches_before = context_switches();
        for (uint64_t round = 0; round < rounds; round++)
            exchange(back[0], there[1], 6);
        print_figure("switch_ns", (wall_ns() - start_ns) / (context_switches() - switches_before));
    }
    return 0;
}
