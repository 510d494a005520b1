/* cpu_split CPU_MS: divides that much CPU time between three functions, as 5 : 3 : 2. */
#include "workload.h"

static NAMED uint64_t burn_large(void)
{
    return burn_ns(50 * MS);
}

static NAMED uint64_t burn_medium(void)
{
    return burn_ns(30 * MS);
}

static NAMED uint64_t burn_small(void)
{
    return burn_ns(20 * MS);
}

int main(int argc, char **argv)
{
    uint64_t wanted_ns = number_argument(argc, argv, 1) * MS;
    uint64_t large_ns = 0, medium_ns = 0, small_ns = 0;
    while (large_ns + medium_ns + small_ns < wanted_ns) {
        large_ns += burn_large();
        medium_ns += burn_medium();
        small_ns += burn_small();
    }
    print_figure("burn_large", large_ns);
    print_figure("burn_medium", medium_ns);
    print_figure("burn_small", small_ns);
    return 0;
}
