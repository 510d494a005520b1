#include "collect/wait_causes.h"

#include "collect/longest.h"

/* A pause that began longer before the wait is no pause: a target can write anything there. */
#define MAX_LEAD_NS (600 * NS_PER_S)

void wait_causes_add_throttled(struct wait_ledger *ledger, uint64_t thread_serial, struct sample_key key,
                               const struct wait *wait, const struct window *window, double weight)
{
    struct wait_total part = {.blocked_ns = wait_throttled_in(wait, window->start_ns, window->end_ns)};
    if (!part.blocked_ns)
        return;
    struct sample_set *set = wait_ledger_set(ledger);
    struct sample_key throttled = {key.thread, key.stack, WAIT_CPU, 0};
    sample_set_put_context(set, &throttled, sample_set_context(set, key), false);
    wait_ledger_add_wait(ledger, thread_serial, throttled, part, weight);
}

static struct sample_key with_gc(struct sample_set *set, struct sample_key key)
{
    sample_set_put_attribute(set, &key, ATTRIBUTE_CAUSE, TEXT_VALUE(CAUSE_GC));
    return key;
}

static uint64_t paused_until(const struct wait *wait, struct gc_pause pause)
{
    return pause.is_whole_wait ? wait->woken_ns : MIN(wait->woken_ns, pause.end_ns);
}

struct paused_part wait_causes_take_pause(struct wait_ledger *ledger, uint64_t thread_serial, struct sample_key *key,
                                          struct wait_total *part, const struct wait *wait, struct gc_pause pause,
                                          const struct window *window, double weight)
{
    uint64_t paused_ns = wait_overlap(wait->start_ns, paused_until(wait, pause), window->start_ns, window->end_ns);
    if (pause.end_ns && paused_ns == part->blocked_ns) {
        *key = with_gc(wait_ledger_set(ledger), *key);
    } else if (paused_ns) {
        struct sample_key paused = with_gc(wait_ledger_set(ledger), *key);
        wait_ledger_add_wait(ledger, thread_serial, paused, (struct wait_total){.blocked_ns = paused_ns}, weight);
        part->blocked_ns -= paused_ns;
        return (struct paused_part){paused_ns, paused.attributes};
    }
    return (struct paused_part){0};
}

void wait_causes_offer(struct sample_set *set, struct sample_key key, const struct wait *wait, struct gc_pause pause,
                       const struct window *window)
{
    struct wait rest = *wait;
    if (pause.end_ns) {
        uint64_t end_ns = pause.end_ns == WAIT_ONGOING ? wait->woken_ns : pause.end_ns;
        if (end_ns > window->start_ns && pause.start_ns + MAX_LEAD_NS > wait->start_ns)
            longest_offer_pause(set, with_gc(set, key), pause.start_ns, end_ns, window->end_ns);
        rest.start_ns = paused_until(wait, pause);
    }
    longest_offer_wait(set, key, &rest, window->end_ns);
}
