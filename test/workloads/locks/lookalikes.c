/* Threads that idle on futexes with the values, and the neighbours, of held locks. Ends at a line on its input. */
#include <linux/futex.h>
#include <sys/syscall.h>

#include "workload.h"

#define NOBODY 4000000

struct lookalike {
    const char *name;
    int operation;
    _Alignas(8) uint32_t words[10]; /* the third is the futex */
};

static struct lookalike lookalikes[] = {
    {"two", FUTEX_WAIT_PRIVATE, {0, 0, 2}},
    /* as glibc's conditions wait from 2.41 on */
    {"three", FUTEX_WAIT_BITSET_PRIVATE | FUTEX_CLOCK_REALTIME, {0, 0, 3}},
    {"high_bit", FUTEX_WAIT_PRIVATE, {0, 0, 0x80000010}},
    {"false_owner", FUTEX_WAIT_PRIVATE, {0, 0, 2, 0, NOBODY, 1}},
};

static void *idle(void *argument)
{
    struct lookalike *lookalike = argument;
    for (;;) {
        uint32_t *futex = &lookalike->words[2];
        syscall(SYS_futex, futex, lookalike->operation, *futex, NULL, NULL, FUTEX_BITSET_MATCH_ANY);
    }
    return NULL;
}

int main(void)
{
    for (size_t i = 0; i < sizeof(lookalikes) / sizeof(*lookalikes); i++)
        start_thread(lookalikes[i].name, idle, &lookalikes[i]);
    wait_for_go();
    /* Waits that begin under the profiler's eyes take another path through it. */
    for (int round = 0; round < 10; round++) {
        for (size_t i = 0; i < sizeof(lookalikes) / sizeof(*lookalikes); i++)
            syscall(SYS_futex, &lookalikes[i].words[2], FUTEX_WAKE_PRIVATE, 1);
        sleep_ns(30 * MS);
    }
    return 0;
}
