/* A stack before it has names. */
#pragma once

#include "model/code_source.h"
#include "model/process_identity.h"
#include "model/unwind_status.h"

/* An address in a source or, without a source, an enum marker. */
struct frame {
    struct code_source *source;
    uint64_t address;
};

/* The bracketed frames, which stand for what could not be kept. */
enum marker {
    MARKER_LOST,
    MARKER_OVERFLOW,
    MARKER_UNSAMPLED,           /* time that is in a thread's exact total, though no sample stands for it */
    MARKER_STOLEN,              /* time on a CPU that went to a hypervisor or to interrupts */
    MARKER_BEFORE_ATTACH,       /* live blocks whose allocation was not seen */
    MARKER_TOTALS_ONLY,         /* a process that is recorded without stacks */
    MARKER_KERNEL_OR_UNSAMPLED, /* CPU time without a sample, where the kernel cannot be sampled */
    MARKER_ALLOC_SAMPLER,       /* CPU time of the allocation sampler and its probe */
    MARKER_EXIT,                /* a waker that had no stack any more */
    MARKER_SWAPPED,             /* a task, or its stack, that is in swap */
    MARKER_UNKNOWN,             /* an address in no mapping */
    MARKER_UNWIND,              /* plus an enum unwind_status */
};

void marker_name(uint64_t marker, char *name, size_t name_bytes);

struct stack {
    const struct frame *frames; /* the leaf first */
    size_t depth;
};

/* Who a sample is from. */
struct sample_thread {
    struct process_identity *process;
    char name[TASK_NAME_BYTES]; /* padded with zeros */
    uint64_t tid;
};

/* A process can have several, and no byte counts in two. */
enum alloc_source {
    ALLOC_SOURCE_MALLOC,
    ALLOC_SOURCE_PAGEFAULT,
    ALLOC_SOURCE_GO,
    ALLOC_SOURCE_JAVA,
    ALLOC_SOURCE_PYTHON,
    ALLOC_SOURCE_V8,
    ALLOC_SOURCE_COUNT
};

#define ALLOC_SOURCE_BIT(source) (1U << (source))

const char *alloc_source_name(enum alloc_source source);
