#include "profiler/memory_guard.h"

#include <malloc.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"

#define CHECK_NS (500 * NS_PER_MS)
/* A window's end takes memory faster than this can look. */
#define SHED_PERCENT 85
#define RESUME_PERCENT 75

static size_t resident_bytes(void)
{
    char text[128];
    const char *second =
        file_read_text(AT_FDCWD, "/proc/self/statm", text, sizeof(text)) > 0 ? strchr(text, ' ') : NULL;
    return second ? strtoul(second, NULL, 10) * (size_t)getpagesize() : 0;
}

static void check(struct memory_guard *guard)
{
    size_t limit = guard->max_resident_bytes / 100 * (guard->is_shedding ? RESUME_PERCENT : SHED_PERCENT);
    bool is_over = resident_bytes() > limit;
#ifdef __GLIBC__
    if (is_over && malloc_trim(0))
        is_over = resident_bytes() > limit;
#endif
    if (is_over && !guard->is_shedding) {
        counter_add(guard->counters, memory_pressure, 1);
        log_warning(
            guard->log,
            "close to --max-memory, so recording totals without stacks for now; raise it, or select fewer processes");
    }
    guard->is_shedding = is_over;
}

static enum process_detail decide(void *context, const struct process_identity *identity UNUSED)
{
    struct memory_guard *guard = context;
    uint64_t now_ns = clock_monotonic_ns();
    if (now_ns - guard->checked_ns >= CHECK_NS) {
        guard->checked_ns = now_ns;
        check(guard);
    }
    return guard->is_shedding ? DETAIL_TOTALS : DETAIL_STACKS;
}

struct process_policy memory_guard_start(struct memory_guard *guard, size_t max_bytes, struct log *log,
                                         struct profiler_counters *counters)
{
    struct budget budget = budget_divide(max_bytes);
    size_t kernel_bytes = PROFILE_COUNT * budget.ring_bytes + budget.kernel_unwind_bytes;
    *guard = (struct memory_guard){.log = log, .counters = counters, .max_resident_bytes = max_bytes - kernel_bytes};
    return (struct process_policy){.decide = decide, .context = guard};
}
