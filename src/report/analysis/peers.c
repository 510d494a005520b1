#include "report/analysis/peers.h"

#include "report/recording/idleness.h"

/* 0 for a series of anything else. */
static uint32_t address_of(const struct catalog *catalog, const struct series *series, uint32_t off_cpu)
{
    const struct report_context *context = catalog_context(catalog, series->key.context);
    return series->key.type == off_cpu && idleness_awaits_peer(context) ? context->attributes[ATTRIBUTE_PEER] : 0;
}

peer_list peers_make(const struct recording *recording, size_t max_count)
{
    struct catalog *catalog = recording->catalog;
    uint32_t off_cpu = catalog_find_type(catalog, "off_cpu");
    struct tally totals = TALLY(&catalog->failed);
    for (size_t i = 0; i < recording->series.count; i++) {
        const struct series *series = recording_series(recording, i);
        if (address_of(catalog, series, off_cpu))
            tally_add(&totals, address_of(catalog, series, off_cpu), series->value);
    }
    tally_sort(&totals);
    peer_list peers = {0};
    for (size_t i = 0; i < MIN(totals.rows.count, max_count); i++) {
        const struct tally_row *total = tally_at(&totals, i);
        catalog->failed |=
            !array_push(&peers, (struct awaited_peer){(uint32_t)total->key, total->value, TALLY(&catalog->failed)});
    }
    tally_clear(&totals);

    for (size_t i = 0; i < recording->series.count; i++) {
        const struct series *series = recording_series(recording, i);
        uint32_t address = address_of(catalog, series, off_cpu);
        for (size_t p = 0; address && p < peers.count; p++) {
            if (peers.items[p].address != address)
                continue;
            const struct report_context *context = catalog_context(catalog, series->key.context);
            tally_add(&peers.items[p].waiters,
                      TALLY_KEY(catalog_thread(catalog, context->thread)->key.process,
                                catalog_stack_owner(catalog, series->key.stack)->key.name),
                      series->value);
        }
    }
    for (size_t i = 0; i < peers.count; i++)
        tally_sort(&peers.items[i].waiters);
    return peers;
}

void peers_clear(peer_list *peers)
{
    for (size_t i = 0; i < peers->count; i++)
        tally_clear(&peers->items[i].waiters);
    array_clear(peers);
}
