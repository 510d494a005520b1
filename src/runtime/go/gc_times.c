#include "runtime/go/gc_times.h"

#include "base/arch/data_references.h"
#include "runtime/runtime.h"

#define MAX_FUNCTION_BYTES (16 * KIB)
#define MAX_REFERENCES 256

/* From the first bound. Before it are the numbers of processors, and after the last the sum of the pauses. */
enum {
    PROCESSORS = -8,
    SWEEP_TERMINATION = 0,
    MARK = 8,
    MARK_TERMINATION = 16,
    END = 24,
    PAUSED = 32
};

struct variable_uses {
    uint64_t addresses[MAX_REFERENCES];
    size_t count;
};

static void find_uses(struct variable_uses *uses, const struct elf_file *file, const struct go_table *table,
                      const char *name)
{
    struct go_function function;
    uint8_t code[MAX_FUNCTION_BYTES];
    uses->count = 0;
    if (!go_table_find_function(table, name, &function))
        return;
    size_t size = MIN(function.limit - function.start, sizeof(code));
    if (elf_file_read_address(file, function.start, code, size) == 0)
        uses->count = data_references(code, size, function.start, uses->addresses, MAX_REFERENCES);
}

static bool has_use(const struct variable_uses *uses, uint64_t base, int offset)
{
    size_t i = 0;
    while (i < uses->count && uses->addresses[i] != base + (uint64_t)(int64_t)offset)
        i++;
    return i < uses->count;
}

/* A cycle's start sets the first bound and its neighbours, but not the second stop's. Its end prints them all for
 * GODEBUG=gctrace. Only an address that alone fits that is trusted. */
struct go_gc_times go_gc_times_find(const struct elf_file *file, const struct go_table *table)
{
    struct variable_uses start, end;
    find_uses(&start, file, table, "runtime.gcStart");
    find_uses(&end, file, table, "runtime.gcMarkTermination");
    uint64_t bounds = 0;
    size_t fits = 0;
    for (size_t i = 0; i < start.count; i++) {
        uint64_t base = start.addresses[i];
        if (has_use(&start, base, PROCESSORS) && has_use(&start, base, PAUSED) &&
            !has_use(&start, base, MARK_TERMINATION) && !has_use(&start, base, END) &&
            has_use(&end, base, SWEEP_TERMINATION) && has_use(&end, base, MARK) &&
            has_use(&end, base, MARK_TERMINATION) && has_use(&end, base, END) && has_use(&end, base, PAUSED)) {
            bounds = base;
            fits++;
        }
    }
    struct go_function monitor;
    if (fits != 1 || !go_table_find_function(table, "runtime.sysmon", &monitor))
        return (struct go_gc_times){0};
    return (struct go_gc_times){bounds, monitor.start, monitor.limit, go_table_code(table)};
}

struct gc_pause go_gc_pause_at(const struct pause_reading *reading, uint64_t time_ns, uint64_t now_ns)
{
    for (size_t stop = 0; stop < PAUSE_WORDS; stop += 2) {
        uint64_t start = reading->words[stop], end = reading->words[stop + 1];
        /* While it lasts, its end is still the cycle's before. */
        struct gc_pause pause = {start - reading->clock_offset_ns,
                                 end < start ? now_ns : MIN(end - reading->clock_offset_ns, now_ns), false};
        if (start && pause.start_ns <= time_ns && time_ns < pause.end_ns)
            return pause;
    }
    return (struct gc_pause){0};
}

void go_gc_times_attach(const struct go_gc_times *times, uint64_t bias, struct runtime *runtime,
                        struct program *program)
{
    static const struct coverage_gap not_found = {
        PROFILE_BIT(PROFILE_OFFCPU), COVERAGE_PARTIAL,
        "which waits are pauses of Go's collector, since Quartet did not find their times in this program",
        "GODEBUG=gctrace=1 makes it print them"};
    uint64_t first = times->bounds + bias;
    if (times->bounds)
        runtime->pause_probe = (struct pause_probe){{first, first + MARK, first + MARK_TERMINATION, first + END}};
    else
        program_add_gap(program, &not_found);
}

struct gc_pause go_gc_times_find_pause(const struct go_gc_times *times, uint64_t bias, struct runtime *runtime,
                                       const struct pause_query *query)
{
    /* A snapshot of the perf engine's does not know when its wait began, and next to never meets a pause. */
    static const struct coverage_gap unseen = {PROFILE_BIT(PROFILE_OFFCPU), COVERAGE_PARTIAL,
                                               "which waits are pauses of Go's collector: the perf engine cannot tell",
                                               "use the BPF engine"};
    if (!query->wait->start_ns) {
        program_add_gap(query->program, &unseen);
        return (struct gc_pause){0};
    }
    struct pause_reading reading;
    bool waits_in_go = query->depth && query->addresses[0] - bias - times->code.address < times->code.size;
    if (!waits_in_go ||
        pause_query_passes(query, times->monitor_start + bias, times->monitor_limit - times->monitor_start) ||
        !pause_query_read(query, runtime, &reading))
        return (struct gc_pause){0};
    return go_gc_pause_at(&reading, query->wait->start_ns, query->time_ns);
}
