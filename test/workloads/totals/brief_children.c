/* brief_children COUNT: children that each compute for less than a tick of the kernel and never read a clock, which
 * would bring their count of CPU time up to date. */
#include <sys/resource.h>
#include <sys/wait.h>

#include "workload.h"

static uint64_t ns_of(struct timeval time)
{
    return (uint64_t)time.tv_sec * 1000 * MS + (uint64_t)time.tv_usec * 1000;
}

int main(int argc, char **argv)
{
    for (uint64_t count = number_argument(argc, argv, 1); count; count--) {
        if (fork() == 0) {
            spin(3000000);
            _exit(0);
        }
        REQUIRE(wait(NULL) > 0);
    }
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    print_figure("parent", (uint64_t)getpid());
    print_figure("children", ns_of(usage.ru_utime) + ns_of(usage.ru_stime));
    return 0;
}
