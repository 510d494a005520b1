#include "engine/memory_guard.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/budget.h"
#include "base/clock.h"
#include "base/file.h"
#include "elf/parser/child.h"
#include "model/profile_kind.h"

#define REVIEW_NS (500 * NS_PER_MS)
/* Each thread's arena would otherwise stay as large as in its busiest window. */
#define TRIM_NS (30 * NS_PER_S)
#define TIGHT_PERCENT 70
#define RESUME_PERCENT 75
#define SHED_PERCENT 85
/* What is left is for the totals, and for compressing. */
#define WRITE_PERCENT 90
/* Several times what MEMORY_GUARD_STACKS take. */
#define STEP_BYTES MIB
#define OWN_MAPPING_BYTES (256 * KIB)

static size_t read_resident_pages(const char *path, bool with_files)
{
    char text[128];
    char *next = file_read_text(AT_FDCWD, path, text, sizeof(text)) > 0 ? strchr(text, ' ') : NULL;
    size_t resident = next ? strtoul(next, &next, 10) : 0;
    return resident - (next && !with_files ? MIN(resident, strtoul(next, NULL, 10)) : 0);
}

/* The parser is this same program, so the pages of its files are counted already. */
static size_t read_resident_bytes(void)
{
    char path[32];
    pid_t parser_pid = parser_child_pid();
    snprintf(path, sizeof(path), "/proc/%d/statm", parser_pid);
    size_t pages = read_resident_pages("/proc/self/statm", true) + (parser_pid ? read_resident_pages(path, false) : 0);
    return pages * (size_t)getpagesize();
}

void memory_guard_init(struct memory_guard *guard, size_t max_bytes, struct log *log,
                       struct profiler_counters *counters)
{
    struct budget budget = budget_divide(max_bytes);
    *guard = (struct memory_guard){.log = log,
                                   .counters = counters,
                                   .max_bytes = max_bytes,
                                   .resident_bytes = read_resident_bytes,
                                   .kernel_bytes = PROFILE_COUNT * budget.ring_bytes + budget.kernel_unwind_bytes};
#ifdef __GLIBC__
    /* Left to itself, glibc raises this to 32 MiB. A growing table is then copied, and its old place stays resident. */
    mallopt(M_MMAP_THRESHOLD, OWN_MAPPING_BYTES);
#endif
}

void memory_guard_set_kernel_bytes(struct memory_guard *guard, size_t bytes)
{
    if (guard)
        guard->kernel_bytes = bytes;
}

struct perf_usage *memory_guard_perf_usage(struct memory_guard *guard)
{
    return guard ? &guard->perf_usage : NULL;
}

int memory_guard_check_room(const struct memory_guard *guard, struct error *error)
{
    if (!guard)
        return 0;
    size_t kernel_bytes = guard->kernel_bytes + guard->perf_usage.bytes;
    log_debug(guard->log, "the kernel holds %llu KiB for Quartet, of which %llu are in its resident size",
              kernel_bytes / KIB, guard->perf_usage.resident_bytes / KIB);
    size_t needed_bytes = (kernel_bytes + BUDGET_FIXED_BYTES) / SHED_PERCENT * 100;
    if (needed_bytes <= guard->max_bytes)
        return 0;
    return error_set(error, "--max-memory %lluMiB is too small for this machine, where it has to be above %lluMiB",
                     guard->max_bytes / MIB, needed_bytes / MIB + 1);
}

static size_t used_bytes(const struct memory_guard *guard)
{
    size_t bytes = guard->resident_bytes() + guard->kernel_bytes + guard->perf_usage.bytes;
    size_t twice_bytes = guard->perf_usage.resident_bytes;
    return bytes - MIN(bytes, twice_bytes);
}

static size_t limit_bytes(const struct memory_guard *guard, size_t percent)
{
    return guard->max_bytes / 100 * percent;
}

static bool is_over(const struct memory_guard *guard, size_t percent)
{
    return used_bytes(guard) > limit_bytes(guard, percent);
}

static void trim(void)
{
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

static bool stays_over(const struct memory_guard *guard, size_t percent)
{
    if (!is_over(guard, percent))
        return false;
    trim();
    return is_over(guard, percent);
}

void memory_guard_measure(struct memory_guard *guard)
{
    if (!guard || guard->is_shedding)
        return;
    size_t bytes = used_bytes(guard);
    bool is_tight = bytes > limit_bytes(guard, TIGHT_PERCENT);
    size_t next_limit_bytes = limit_bytes(guard, is_tight ? SHED_PERCENT : TIGHT_PERCENT);
    guard->is_tight = is_tight;
    guard->free_steps = (long)((next_limit_bytes - MIN(bytes, next_limit_bytes)) / STEP_BYTES);
    if (bytes <= next_limit_bytes || !stays_over(guard, SHED_PERCENT) || atomic_exchange(&guard->is_shedding, true))
        return;
    counter_add(guard->counters, memory_pressure, 1);
    log_warning(
        guard->log,
        "close to --max-memory, so recording totals without stacks for now; raise it, or select fewer processes");
}

void memory_guard_note_stacks(struct memory_guard *guard)
{
    if (guard && atomic_fetch_sub(&guard->free_steps, 1) <= 0)
        memory_guard_measure(guard);
}

bool memory_guard_can_write_stacks(struct memory_guard *guard)
{
    memory_guard_note_stacks(guard);
    return !memory_guard_is_shedding(guard) || !is_over(guard, WRITE_PERCENT);
}

void memory_guard_review(struct memory_guard *guard, uint64_t now_ns)
{
    if (!guard || now_ns - guard->reviewed_ns < REVIEW_NS)
        return;
    if (now_ns / TRIM_NS != guard->reviewed_ns / TRIM_NS)
        trim();
    guard->reviewed_ns = now_ns;
    if (!guard->is_shedding)
        memory_guard_measure(guard);
    else if (!stays_over(guard, RESUME_PERCENT))
        guard->is_shedding = false;
}
