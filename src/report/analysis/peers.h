/* The peers that threads waited for a reply from. Running out of memory marks the catalog. */
#pragma once

#include "report/analysis/tally.h"
#include "report/recording/recording.h"

struct awaited_peer {
    uint32_t address; /* a text */
    int64_t wait_ns;
    struct tally waiters; /* by process and function; sorted */
};

typedef ARRAY_OF(struct awaited_peer) peer_list;

/* The longest total first. */
peer_list peers_make(const struct recording *recording, size_t max_count);
void peers_clear(peer_list *peers);

static inline uint32_t peer_waiter_process(const struct tally_row *waiter)
{
    return (uint32_t)(waiter->key >> 32);
}

static inline uint32_t peer_waiter_name(const struct tally_row *waiter)
{
    return (uint32_t)waiter->key;
}
