/* The summary's slow peers, and who waited for them. */
#include "report/analysis/peers.h"
#include "report/output/summary_parts.h"
#include "report/output/words.h"

#define SHOWN_PEERS 3
#define SHOWN_PEERS_OF_ONE_TYPE 10
#define SHOWN_WAITERS 3

/* A pre-fork server's workers are one waiter. */
static void print_waiters(struct catalog *catalog, const struct awaited_peer *peer, FILE *stream)
{
    struct tally by_name = TALLY(&catalog->failed);
    for (size_t i = 0; i < peer->waiters.rows.count; i++) {
        const struct tally_row *waiter = tally_at(&peer->waiters, i);
        uint32_t comm = catalog_process(catalog, peer_waiter_process(waiter))->key.comm;
        tally_add(&by_name, TALLY_KEY(comm, peer_waiter_name(waiter)), waiter->value);
    }
    tally_sort(&by_name);
    for (size_t i = 0; i < MIN(by_name.rows.count, SHOWN_WAITERS); i++) {
        const struct tally_row *row = tally_at(&by_name, i);
        uint32_t comm = (uint32_t)(row->key >> 32);
        fprintf(stream, "    %6s  %s%s%s\n", words_share((double)row->value, (double)peer->wait_ns).text,
                catalog_text(catalog, (uint32_t)row->key), comm ? " in " : "", catalog_text(catalog, comm));
    }
    tally_clear(&by_name);
}

void summary_print_peers(struct report *report, FILE *stream)
{
    peer_list peers =
        peers_make(&report->recording, report->chosen_type == NO_TYPE ? SHOWN_PEERS : SHOWN_PEERS_OF_ONE_TYPE);
    if (peers.count)
        fputs("\nWaits for a reply\n", stream);
    for (size_t i = 0; i < peers.count; i++) {
        fprintf(stream, "  from %s: %s\n", catalog_text(&report->catalog, peers.items[i].address),
                words_duration((double)peers.items[i].wait_ns).text);
        print_waiters(&report->catalog, &peers.items[i], stream);
    }
    peers_clear(&peers);
}
