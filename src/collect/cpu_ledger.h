/* Divides each thread's CPU time of one window, as the kernel counted it, among stacks. One thread at a time. */
#pragma once

#include "collect/recent_stacks.h"
#include "engine/stream.h"
#include "model/sample_pool.h"
#include "model/sample_set.h"

enum {
    CPU_VALUE_SAMPLES,
    CPU_VALUE_NS
};

/* How a window was sampled, and what its samples are known to lack. */
struct cpu_sampling {
    uint64_t period_ns;
    uint64_t lost_ns;
    bool misses_kernel;
    bool goes_on; /* this is only a snapshot of it */
    uint64_t end_ns;
};

struct cpu_ledger;

struct cpu_ledger *cpu_ledger_new(struct sample_pool *pool, size_t max_bytes);
struct cpu_ledger *cpu_ledger_copy(const struct cpu_ledger *ledger);
void cpu_ledger_free(struct cpu_ledger *ledger); /* accepts NULL */

/* The set that the keys below belong to. */
struct sample_set *cpu_ledger_set(struct cpu_ledger *ledger);

/* The samples of a thread that gets no total stand for `period_ns` each. */
void cpu_ledger_add_sample(struct cpu_ledger *ledger, uint64_t thread_serial, struct sample_key key,
                           uint64_t period_ns);
/* A second total of a thread replaces the first. */
void cpu_ledger_set_total(struct cpu_ledger *ledger, const struct sample_origin *origin, uint64_t cpu_ns);

/* Frees the ledger, and gives its set with the values filled in. It uses `recent`, and renews it. */
struct sample_set *cpu_ledger_settle(struct cpu_ledger *ledger, struct cpu_sampling sampling,
                                     struct recent_stacks *recent);
