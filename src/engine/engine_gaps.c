#include "engine/engine_gaps.h"

#define MORE_MEMORY "raise --max-memory, or select fewer processes"

const struct coverage_gap engine_gap_memory_pressure = {
    PROFILES_ALL, COVERAGE_PARTIAL, "Quartet was close to --max-memory, and kept totals without stacks", MORE_MEMORY};
const struct coverage_gap engine_gap_resting_hooks = {
    PROFILES_OF_WAITS, COVERAGE_PARTIAL,
    "single short waits: threads switch too often for --max-overhead, so waits are sampled in time. Living threads' "
    "totals are whole",
    "raise --max-overhead, or run quartet record for a while"};
const struct coverage_gap engine_gap_totals_only = {
    PROFILES_ALL, COVERAGE_PARTIAL, "some processes have totals without stacks, to keep within --top or --max-memory",
    "raise that limit, or select fewer processes"};
static const struct coverage_gap threads_missed = {
    PROFILES_ALL, COVERAGE_PARTIAL,
    "there was no memory to follow some threads, and those that still live may be missing", MORE_MEMORY};
static const struct coverage_gap processes_dropped = {
    PROFILES_ALL, COVERAGE_PARTIAL, "there was no memory for some processes or their mappings, so their stacks are cut",
    MORE_MEMORY};

void engine_gaps_from_counters(const struct profiler_counters *before, const struct profiler_counters *after,
                               struct standing_gaps *gaps, struct coverage *coverage)
{
    if (after->memory_pressure > before->memory_pressure)
        coverage_add(coverage, NULL, &engine_gap_memory_pressure);
    /* A thread is counted once, and nothing tells when it ends. */
    if (after->threads_missed > before->threads_missed)
        standing_gaps_add(gaps, &threads_missed);
    if (after->processes_dropped > before->processes_dropped)
        coverage_add(coverage, NULL, &processes_dropped);
}
