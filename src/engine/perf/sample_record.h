/* The samples that the perf engine asks the kernel for, and how to read one. */
#pragma once

#include <linux/perf_event.h>

#include "engine/perf/stack_copy.h"

struct perf_sample {
    uint32_t pid, tid;
    uint64_t address;  /* of the fault or the breakpoint */
    uint64_t event_id; /* the same for all that inherited the event */
    uint64_t period;
    const uint64_t *kernel_frames;
    size_t kernel_depth;
    bool has_user_part; /* a kernel thread has none */
    bool is_native;     /* not a 32-bit process */
    struct unwind_cursor cursor;
    uint64_t first_argument;
    struct stack_copy stack;
    bool stack_is_cut; /* the stack goes on past the copy */
};

/* Only the CPU clock has `with_period`: on an event that counts, it makes the kernel sample every occurrence. */
struct perf_event_attr perf_sample_attributes(uint32_t stack_bytes, bool with_period, bool with_kernel);

/* The sample points into the record. False if that is malformed. */
bool perf_sample_parse(const struct perf_event_header *record, bool with_period, struct perf_sample *sample);
