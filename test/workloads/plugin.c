/* A library for `scripted`. Its builds have the same layout, and differ only in the name that WORK gives. */
#include <dlfcn.h>

#include "workload.h"

#ifndef WORK
#define WORK plugin_work
#endif
#define TEXT(name) #name
#define NAME_OF(name) TEXT(name)

NAMED int cold_neighbour(int value)
{
    return value + 1;
}

static NAMED uint64_t WORK(uint64_t wanted_ns)
{
    return burn_ns(wanted_ns);
}

void plugin_run(uint64_t wanted_ns)
{
    Dl_info library;
    REQUIRE(dladdr((void *)WORK, &library));
    print_figure(NAME_OF(WORK) ".address", (uintptr_t)WORK);
    print_figure(NAME_OF(WORK) ".offset", (uintptr_t)WORK - (uintptr_t)library.dli_fbase);
    print_figure(NAME_OF(WORK), WORK(wanted_ns));
}
