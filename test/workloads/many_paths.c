/* many_paths COUNT: takes that many distinct call paths, once each. The turns of a path spell its number in binary,
 * lowest bit first. At its end it computes briefly, and allocates 1000 bytes more than that number. */
#include "thread_times.h"

#define TURNS 16

static void turn_0(unsigned path, int depth);
static void turn_1(unsigned path, int depth);

static NAMED void arrive(unsigned path)
{
    spin(40000);
    void *volatile block = malloc(1000 + path);
    free(block);
}

/* A macro, since an inlined function would add a frame to every level. */
#define GO_ON(path, depth)                                              \
    do {                                                                \
        if ((depth) == TURNS)                                           \
            arrive(path);                                               \
        else                                                            \
            ((path) >> (depth)&1 ? turn_1 : turn_0)(path, (depth) + 1); \
        KEEP_FRAME();                                                   \
    } while (0)

static NAMED void turn_0(unsigned path, int depth)
{
    GO_ON(path, depth);
}

static NAMED void turn_1(unsigned path, int depth)
{
    GO_ON(path, depth);
}

static NAMED void take_paths(unsigned count)
{
    for (unsigned path = 0; path < count; path++)
        GO_ON(path, 0);
}

int main(int argc, char **argv)
{
    unsigned count = (unsigned)number_argument(argc, argv, 1);
    wait_for_go();
    struct thread_times start = thread_times_now();
    take_paths(count);
    print_times_since("take_paths", start);
    return 0;
}
