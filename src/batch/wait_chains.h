/* Passes like waits on to what the threads that they waited for did meanwhile. One thread at a time. */
#pragma once

#include "base/intern_table.h"
#include "batch/wakers.h"

struct chain_share {
    uint32_t text; /* in `texts`; see model/wait_chain.h */
    double share;
};

struct wait_chains {
    struct wakers *wakers;
    struct hash_table nodes; /* of the waits that are being added */
    size_t steps_left;       /* for those waits */
    size_t lent_steps;       /* of them, from the spare ones */
    size_t spare_steps;
    struct intern_table texts;
    ARRAY_OF(struct chain_share) shares;
    bool out_of_memory;
};

/* The shares add up to 1. */
struct chain_division {
    size_t first_share;
    size_t share_count;
    const char *state; /* what the first thread of the chains did for most of the time, as in holder_state */
};

void wait_chains_init(struct wait_chains *chains, struct wakers *wakers);
void wait_chains_clear(struct wait_chains *chains);

/* Whether so few samples fall into such a wait that those for like processes are summed. */
bool wait_chains_is_brief(const struct past_wait *wait);

/* Begin, add waits that have a waker, then divide them, and so on. `share_of_time` is theirs among the window's. Once
 * adding returns false their budget is spent, and those that were added stand for the rest. */
void wait_chains_begin(struct wait_chains *chains, double share_of_time);
bool wait_chains_add(struct wait_chains *chains, struct past_wait *wait);
struct chain_division wait_chains_divide(struct wait_chains *chains);
