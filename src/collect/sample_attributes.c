#include "collect/sample_attributes.h"

#define SLOW_WAIT_NS (50 * NS_PER_MS)

/* The batch settles `wait` and `idle` from these and from the names on the stack. */
static void put_awaited(struct sample_set *set, struct sample_key *key, const struct sample *sample)
{
    sample_set_put_attribute(set, key, ATTRIBUTE_AWAITS, NUMBER_VALUE(sample->wait.awaits));
    if (sample->peer) {
        char peer[PEER_TEXT_BYTES];
        peer_address_format(sample->peer, peer);
        sample_set_put_attribute(set, key, ATTRIBUTE_PEER, TEXT_VALUE(peer));
    }
}

void sample_attributes_put(struct sample_set *set, struct sample_key *key, const struct sample *sample)
{
    if (sample->type == SAMPLE_WAIT)
        put_awaited(set, key, sample);
    if (sample->type == SAMPLE_WAIT && sample->lock.source)
        sample_set_put_attribute(set, key, ATTRIBUTE_LOCK, VARIABLE_VALUE(sample->lock));
}

void sample_attributes_put_context(struct sample_set *set, struct sample_key *key, const struct sample *sample)
{
    bool is_slow = sample->type == SAMPLE_WAIT && sample->wait.end_ns - sample->wait.start_ns >= SLOW_WAIT_NS;
    sample_set_put_context(set, key, sample->context, is_slow);
}
