/* cpu_split CPU_MS: divides that much CPU time between three functions, as 5 : 3 : 2. */
#include "thread_times.h"

INLINED void burn_as(const char *name, uint64_t wanted_ns)
{
    struct thread_times start = thread_times_now();
    burn_ns(wanted_ns);
    print_times_since(name, start);
}

static NAMED void burn_large(void)
{
    burn_as(__func__, 50 * MS);
}

static NAMED void burn_medium(void)
{
    burn_as(__func__, 30 * MS);
}

static NAMED void burn_small(void)
{
    burn_as(__func__, 20 * MS);
}

int main(int argc, char **argv)
{
    for (uint64_t wanted_ns = number_argument(argc, argv, 1) * MS; thread_cpu_ns() < wanted_ns;) {
        burn_large();
        burn_medium();
        burn_small();
    }
    return 0;
}
