/* chain CPU_MS: computes three calls below main. It is built in many ways, which must all give the same names. */
#include "workload.h"

static NAMED void inner(unsigned rounds)
{
    spin(rounds);
}

static NAMED void middle(uint64_t wanted_ns)
{
    for (uint64_t start_ns = thread_cpu_ns(); thread_cpu_ns() - start_ns < wanted_ns;)
        inner(2000000);
}

NAMED void outer(uint64_t wanted_ns)
{
    middle(wanted_ns);
    KEEP_FRAME();
}

int main(int argc, char **argv)
{
    outer(number_argument(argc, argv, 1) * MS);
    return 0;
}
