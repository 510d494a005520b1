/* first_stacks deep|signal_stack|huge_frame|vast_frame CPU_MS: says "ready", waits for a line, works, says "done" and
 * waits for another. */
#include <signal.h>
#include <string.h>

#include "workload.h"

#define TURNS 4

static uint64_t turn_ns;
static char signal_stack[64 * 1024];

static NAMED void for_left(void)
{
    burn_ns(turn_ns);
    KEEP_FRAME();
}

static NAMED void for_right(void)
{
    burn_ns(turn_ns);
    KEEP_FRAME();
}

static NAMED void large_frame(void (*work)(void))
{
    char array[24 * 1024];
    memset(array, 1, sizeof(array));
    __asm__ volatile("" : : "r"(array) : "memory");
    work();
    KEEP_FRAME();
}

/* These two have their frames at one address, far from the leaf. */
static NAMED void left(void)
{
    large_frame(for_left);
    KEEP_FRAME();
}

static NAMED void right(void)
{
    large_frame(for_right);
    KEEP_FRAME();
}

static NAMED void take_turns(int number)
{
    (void)number;
    for (int i = 0; i < TURNS; i++) {
        left();
        right();
    }
    KEEP_FRAME();
}

/* Half of it is filled, and half is never touched. */
static NAMED void huge_frame(void (*work)(void))
{
    char array[512 * 1024];
    memset(array, 1, sizeof(array) / 2);
    __asm__ volatile("" : : "r"(array) : "memory");
    work();
    KEEP_FRAME();
}

static NAMED void between_huge_frames(void)
{
    huge_frame(for_left);
    KEEP_FRAME();
}

/* Larger than a copy is searched for pointers, and full of them. */
static NAMED void vast_frame(void)
{
    void *array[400 * 1000];
    for (size_t i = 0; i < sizeof(array) / sizeof(*array); i++)
        array[i] = signal_stack;
    __asm__ volatile("" : : "r"(array) : "memory");
    for_left();
    KEEP_FRAME();
}

int main(int argc, char **argv)
{
    turn_ns = number_argument(argc, argv, 2) * MS / 2 / TURNS;
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof(signal_stack)}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = take_turns, .sa_flags = SA_ONSTACK}, NULL);
    puts("ready");
    fflush(stdout);
    getchar();
    if (strcmp(argv[1], "signal_stack") == 0)
        raise(SIGUSR1);
    else if (strcmp(argv[1], "huge_frame") == 0)
        huge_frame(between_huge_frames);
    else if (strcmp(argv[1], "vast_frame") == 0)
        vast_frame();
    else
        take_turns(0);
    puts("done");
    fflush(stdout);
    getchar();
    return 0;
}
