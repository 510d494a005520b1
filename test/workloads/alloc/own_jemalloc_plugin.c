/* A plug-in that exports a function of jemalloc's, as one that is built with jemalloc does. It must keep it. */
#include "workload.h"

static int releases;

void sdallocx(void *block __attribute__((unused)), size_t size __attribute__((unused)),
              int flags __attribute__((unused)))
{
    releases++;
}

void run_plugin(void)
{
    sdallocx(NULL, 0, 0);
    print_figure("released_by_own_copy", releases);
}
