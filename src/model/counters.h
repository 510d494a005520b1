/* Everything that is counted, by the names that batch.json and the metrics use. */
#pragma once

#include <stdint.h>

#include "model/unwind_status.h"

/* Kept for each collector. */
#define COLLECTOR_COUNTERS(X)                                                           \
    X(samples, "Samples that reached the collector")                                    \
    X(lost, "Samples dropped because the collector's buffer was full")                  \
    X(overflow, "Samples whose stack or block did not fit its table")                   \
    X(contexts_dropped, "Samples that kept their stack but lost their trace ids")       \
    X(truncated, "Stacks cut at the depth limit")                                       \
    X(unwind_failures, "Stacks that could not be followed to their root")               \
    X(unwind_guesses, "Stacks with a step that no unwind data vouched for")             \
    X(unwind_scans, "Those of them in which a caller was found by searching the stack") \
    X(unwound_in_kernel, "Stacks finished in the kernel")                               \
    X(unwound_on_host, "Stacks finished from a copy")                                   \
    X(deadlocked_threads, "Threads that waited for each other in a cycle when a window ended")

/* Kept for the profiler as a whole. */
#define PROFILER_COUNTERS(X)                                                                              \
    X(files_unreadable, "Mapped files that could not be opened")                                          \
    X(files_malformed, "Mapped files that were not usable ELF")                                           \
    X(files_given_up, "Files that are not parsed again because the parser failed on them")                \
    X(parser_deaths, "Times that the process that parses files crashed, was killed or did not start")     \
    X(parser_timeouts, "Times that it was replaced for missing a deadline")                               \
    X(parser_bad_replies, "Times that it was replaced for a reply that made no sense")                    \
    X(process_events_lost, "Mapping, fork and exit records that the kernel dropped")                      \
    X(tracker_timeouts, "Times that samples were read without waiting for the latest of those records")   \
    X(processes_dropped, "Processes or mappings that did not fit the memory budget")                      \
    X(threads_missed, "Times that there was no memory to follow a thread")                                \
    X(unwind_evictions, "Unwind rules evicted from the kernel")                                           \
    X(python_frames_unnamed, "Python frames whose code was gone before it was read")                      \
    X(java_frames_unnamed, "Java frames whose code was gone before it was read")                          \
    X(ruby_frames_unnamed, "Ruby frames whose code was gone before it was read")                          \
    X(php_frames_unnamed, "PHP frames whose code was gone before it was read")                            \
    X(javascript_frames_unnamed, "JavaScript frames whose function was gone before it was read")          \
    X(dotnet_frames_unnamed, ".NET frames whose code was gone before it was read")                        \
    X(jit_frames_unnamed, "Frames of generated code that its perf map or jitdump did not name")           \
    X(symbols_shed, "Times that a file got less detail to fit the memory budget")                         \
    X(memory_pressure, "Times that all stacks were given up for a while to stay within the memory limit") \
    X(windows_dropped, "Windows dropped before they became a batch")                                      \
    X(cpu_samples_dropped, "CPU samples in the windows that were dropped")

#define COUNTER_FIELD(name, help) uint64_t name;

struct collector_counters {
    COLLECTOR_COUNTERS(COUNTER_FIELD)
    uint64_t unwind_failures_by_reason[UNWIND_STATUS_COUNT];
};

struct profiler_counters {
    PROFILER_COUNTERS(COUNTER_FIELD)
};

void collector_counters_add(struct collector_counters *sum, const struct collector_counters *part);

/* One profiler_counters is shared by all threads, and only grows. */
#define counter_add(counters, name, amount) __atomic_fetch_add(&(counters)->name, amount, __ATOMIC_RELAXED)
struct profiler_counters profiler_counters_read(const struct profiler_counters *shared);
