/* Gives the parts of a sampled wait that have a cause their own rows. One thread at a time. */
#pragma once

#include "collect/wait_ledger.h"
#include "model/window.h"

/* Adds the time in the window for which a quota held the thread back. `key` is the wait's. */
void wait_causes_add_throttled(struct wait_ledger *ledger, uint64_t thread_serial, struct sample_key key,
                               const struct wait *wait, const struct window *window, double weight);
