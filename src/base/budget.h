/* How --max-memory is shared out. Each owner keeps to its share, and counts what it sheds to do so. */
#pragma once

#include <stddef.h>

#include "base/macros.h"

#define BUDGET_MIN_BYTES (48 * MIB)
/* Code, libraries, thread stacks and what loading the BPF programs takes. */
#define BUDGET_FIXED_BYTES (24 * MIB)
/* A cache that is not full forgets what has gone unused for one to two of these. Otherwise a node that keeps starting
 * new programs would fill every share with those that have ended. */
#define CACHE_AGE_NS (240 * NS_PER_S)

struct budget {
    size_t ring_bytes;          /* each collector's buffer; a power of two */
    size_t kernel_unwind_bytes; /* unwind rules in the kernel */
    size_t thread_bytes;        /* the kernel's state of followed threads; the others give way to it */
    size_t host_unwind_bytes;   /* function indexes and unwind rules on the host */
    size_t process_bytes;       /* processes and their mappings */
    size_t symbol_bytes;        /* names and lines */
    size_t runtime_bytes;       /* what is remembered of language runtimes' functions */
    size_t sample_set_bytes;    /* stacks that are kept outside the pool, as from one window to the next */
    size_t own_set_bytes;       /* one collector's samples of one window, before it borrows */
    size_t set_pool_bytes;      /* what all collectors' sets can borrow, until their batch is built */
    size_t batch_queue_bytes;   /* windows that wait for symbols */
    size_t sink_queue_bytes;    /* batches that wait for delivery; sinks share the batches themselves */
};

struct budget budget_divide(size_t total_bytes);
