#include "collect/wait_causes.h"

void wait_causes_add_throttled(struct wait_ledger *ledger, uint64_t thread_serial, struct sample_key key,
                               const struct wait *wait, const struct window *window, double weight)
{
    struct wait_total part = {.blocked_ns = wait_throttled_in(wait, window->start_ns, window->end_ns)};
    if (part.blocked_ns)
        wait_ledger_add_wait(ledger, thread_serial, (struct sample_key){key.thread, key.stack, WAIT_CPU, 0}, part,
                             weight);
}
