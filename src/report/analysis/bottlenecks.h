/* What threads that wait for other threads are held up by in the end. Running out of memory marks the catalog. */
#pragma once

#include "model/wait_chain.h"
#include "report/recording/recording.h"

/* All but the PID are texts. */
struct chain_step {
    uint32_t pid; /* 0 for many processes, none of which stands out */
    uint32_t thread;
    uint32_t state;
    uint32_t function;
    uint32_t callers; /* as in the label, with each one's separator before it */
};

struct wait_chain {
    struct chain_key {
        uint32_t waiter; /* a function's name */
        uint32_t step_count;
        struct chain_step steps[WAIT_CHAIN_MAX_STEPS];
    } key;
    int64_t wait_ns;
    int64_t runnable_ns; /* the part in which the last step, which then counts as running, waited for a CPU */
    int64_t waiter_ns;   /* all that the function waited, as the summary ranks it */
};

struct bottleneck {
    struct chain_step step; /* the last of its chains */
    int64_t wait_ns;
    int64_t runnable_ns;
};

struct bottlenecks {
    struct hash_table ends;   /* of struct bottleneck; sorted */
    struct hash_table chains; /* sorted */
    int64_t total_ns;
    int64_t all_waits_ns; /* with those that no thread ended */
};

/* An empty table, for the function below. */
struct hash_table wait_chain_cache(void);
/* A text that is no chain has no steps. */
struct chain_key wait_chain_parse(struct catalog *catalog, struct hash_table *parsed, uint32_t text);
/* The chain must have steps. */
bool wait_chain_leads_to_idleness(const struct catalog *catalog, const struct chain_key *chain, uint32_t wait);

struct bottlenecks bottlenecks_make(const struct recording *recording, bool with_idle);
void bottlenecks_clear(struct bottlenecks *bottlenecks);

bool bottleneck_ends(const struct bottleneck *bottleneck, const struct wait_chain *chain);
