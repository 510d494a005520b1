/* The scheduler notes when each thread last ran, on a clock of that CPU's own, which leaves out stolen time. The caller
 * reads the same clock by running there. */
#include "inject/wait_age.h"

#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "process/proc_threads.h"

#define PROCESSOR_FIELD 39

struct scheduler_view {
    uint64_t last_ran_ns;
    uint64_t waits;
};

static const char *value_of(const char *text, const char *name)
{
    const char *line = strstr(text, name);
    const char *colon = line ? strchr(line, ':') : NULL;
    return colon ? colon + 1 : NULL;
}

static bool read_view(uint32_t pid, uint32_t tid, struct scheduler_view *view)
{
    char text[4096];
    if (!proc_read_thread_file(pid, tid, "sched", text, sizeof(text)))
        return false;
    const char *last_ran = value_of(text, "\nse.exec_start "), *waits = value_of(text, "\nnr_voluntary_switches ");
    if (!last_ran || !waits)
        return false;
    char *fraction;
    view->last_ran_ns = strtoull(last_ran, &fraction, 10) * NS_PER_MS;
    view->last_ran_ns += *fraction == '.' ? strtoull(fraction + 1, NULL, 10) : 0;
    view->waits = strtoull(waits, NULL, 10);
    return true;
}

static int read_processor(uint32_t pid, uint32_t tid)
{
    char text[1024];
    const char *field = proc_read_thread_file(pid, tid, "stat", text, sizeof(text)) ? strrchr(text, ')') : NULL;
    for (int number = 2; field && number < PROCESSOR_FIELD; number++)
        field = strchr(field + 1, ' ');
    return field ? (int)strtol(field, NULL, 10) : -1;
}

bool wait_age_read(uint32_t pid, uint32_t tid, struct wait_age *age)
{
    int processor = read_processor(pid, tid);
    cpu_set_t usual, there;
    if (processor < 0 || processor >= CPU_SETSIZE || sched_getaffinity(0, sizeof(usual), &usual) < 0)
        return false;
    CPU_ZERO(&there);
    CPU_SET(processor, &there);
    if (sched_setaffinity(0, sizeof(there), &there) < 0)
        return false;
    struct scheduler_view other, own;
    bool is_read = read_view(pid, tid, &other) && other.last_ran_ns && read_processor(pid, tid) == processor;
    clock_thread_cpu_ns(); /* which brings the caller's own note up to date */
    is_read =
        is_read && read_view((uint32_t)getpid(), (uint32_t)gettid(), &own) && own.last_ran_ns >= other.last_ran_ns;
    if (is_read)
        *age = (struct wait_age){clock_monotonic_ns() - (own.last_ran_ns - other.last_ran_ns), other.waits};
    sched_setaffinity(0, sizeof(usual), &usual);
    return is_read;
}

bool wait_age_held_until_stop(uint32_t pid, uint32_t tid, const struct wait_age *age)
{
    struct scheduler_view view;
    return read_view(pid, tid, &view) && view.waits == age->waits + 1;
}
