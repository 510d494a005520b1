/* broadcast THREADS: at each "b" on standard input, one call wakes them all. It prints how long that call took. */
#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "cpus.h"

static atomic_int round_number;

static NAMED void *await_start(void *unused)
{
    for (;;)
        syscall(SYS_futex, &round_number, FUTEX_WAIT_PRIVATE, atomic_load(&round_number), NULL);
    return unused;
}

static NAMED void start_all(void)
{
    uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    round_number++;
    syscall(SYS_futex, &round_number, FUTEX_WAKE_PRIVATE, INT_MAX);
    printf("broadcast %llu\n", (unsigned long long)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns));
    fflush(stdout);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    for (long left = strtol(argv[1], NULL, 10); left > 0; left--)
        start_thread("runner", await_start, NULL);
    puts("ready");
    fflush(stdout);
    for (char byte = 0; read(STDIN_FILENO, &byte, 1) == 1;)
        if (byte == 'b')
            start_all();
}
