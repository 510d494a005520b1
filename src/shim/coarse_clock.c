#include "shim/coarse_clock.h"

#include <time.h>

#include "shim/loaded_objects.h"

#ifdef __aarch64__
#define CLOCK_FUNCTION "__kernel_clock_gettime"
#else
#define CLOCK_FUNCTION "__vdso_clock_gettime"
#endif

typedef int (*clock_function)(clockid_t clock, struct timespec *time);

static clock_function read_clock;

bool coarse_clock_find(void)
{
    const struct link_map *vdso = loaded_objects_find(loaded_objects_first(), CLOCK_FUNCTION);
    read_clock = (clock_function)loaded_object_function(vdso, CLOCK_FUNCTION);
    return read_clock;
}

uint64_t coarse_clock_ns(void)
{
    struct timespec now = {0};
    if (read_clock)
        read_clock(CLOCK_MONOTONIC_COARSE, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
