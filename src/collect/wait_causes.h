/* Gives the parts of a sampled wait that have a cause their own rows. One thread at a time. */
#pragma once

#include "collect/wait_ledger.h"
#include "model/gc_pause.h"
#include "model/window.h"

/* Adds the time in the window for which a quota held the thread back. `key` is the wait's. */
void wait_causes_add_throttled(struct wait_ledger *ledger, uint64_t thread_serial, struct sample_key key,
                               const struct wait *wait, const struct window *window, double weight);

struct paused_part {
    uint64_t length_ns;
    uint32_t attributes; /* of its key */
};

/* Gives the key its cause, if the pause was all of the wait's blocked time in the window. If it was some, that is added
 * here, taken out of `part`, and returned. */
struct paused_part wait_causes_take_pause(struct wait_ledger *ledger, uint64_t thread_serial, struct sample_key *key,
                                          struct wait_total *part, const struct wait *wait, struct gc_pause pause,
                                          const struct window *window, double weight);

/* As longest_offer_wait, but offers a pause as such. */
void wait_causes_offer(struct sample_set *set, struct sample_key key, const struct wait *wait, struct gc_pause pause,
                       const struct window *window);
