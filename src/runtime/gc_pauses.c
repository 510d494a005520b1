#include "runtime/gc_pauses.h"

#include <string.h>

#include "base/clock.h"
#include "runtime/runtime.h"

_Static_assert(PAUSE_WORDS <= PROCESS_ACCESS_MAX_RANGES, "they are read at once");

static uint64_t clock_offset_ns(struct runtime *runtime, struct process_access *access)
{
    if (!runtime->knows_clock_offset) {
        char text[256];
        bool has_file = process_access_read_text(access, "timens_offsets", text, sizeof(text)) > 0;
        runtime->clock_offset_ns = has_file ? clock_parse_namespace_offset_ns(text) : 0;
        runtime->knows_clock_offset = true;
    }
    return (uint64_t)runtime->clock_offset_ns;
}

bool pause_query_read(const struct pause_query *query, struct runtime *runtime, struct pause_reading *reading)
{
    *reading = (struct pause_reading){.clock_offset_ns = clock_offset_ns(runtime, query->program->access)};
    if (query->kernel_words) {
        memcpy(reading->words, query->kernel_words, sizeof(reading->words));
        return true;
    }
    struct memory_range ranges[PAUSE_WORDS];
    size_t count = 0;
    for (; count < PAUSE_WORDS && runtime->pause_probe.addresses[count]; count++)
        ranges[count] = (struct memory_range){runtime->pause_probe.addresses[count], sizeof(uint64_t)};
    return process_access_read_ranges(query->program->access, ranges, count, reading->words);
}

bool pause_query_passes(const struct pause_query *query, uint64_t start, uint64_t bytes)
{
    for (size_t i = 0; i < query->depth; i++) {
        if (query->addresses[i] - start < bytes)
            return true;
    }
    return false;
}

struct runtime *gc_pauses_runtime(struct program *program)
{
    struct runtime *runtimes[RUNTIME_ID_COUNT];
    /* From the last, so that a JVM goes before a Go library in it. */
    for (size_t i = runtimes_of(program, runtimes); i--;) {
        if (runtimes[i]->pause_probe.addresses[0])
            return runtimes[i];
    }
    return NULL;
}

struct gc_pause gc_pauses_find(const struct pause_query *query)
{
    struct runtime *runtime = query->wait->lock_address ? gc_pauses_runtime(query->program) : NULL;
    return runtime ? runtime->context->ops->find_pause(runtime, query) : (struct gc_pause){0};
}
