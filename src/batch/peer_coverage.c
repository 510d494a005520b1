#include "batch/peer_coverage.h"

#include "base/hash_table.h"
#include "model/sample_set.h"
#include "model/wait.h"

#define NEGLIGIBLE_OF_WINDOW 0.01

struct process_waits {
    const struct process_identity *identity;
    double partly_read_ns;
};

static const struct coverage_gap gap = {
    PROFILE_BIT(PROFILE_OFFCPU), COVERAGE_PARTIAL,
    "the peers of an event loop whose descriptors were not all read; a wait for a reply can pass for one for work",
    NULL};

bool peer_coverage_add_gaps(const struct closed_window *closed, struct idle_waits *idle)
{
    struct sample_set *set = closed->sets[PROFILE_OFFCPU];
    struct hash_table processes = HASH_TABLE_OF(struct process_waits, identity);
    double negligible_ns = NEGLIGIBLE_OF_WINDOW * (double)(closed->window.end_ns - closed->window.start_ns);
    bool ok = true;
    for (size_t i = 0; ok && set && i < sample_set_row_count(set); i++) {
        const struct sample_row *row = sample_set_row(set, i);
        enum awaited awaits = (enum awaited)sample_set_attribute(set, row->key, ATTRIBUTE_AWAITS).number;
        if ((awaits != AWAITS_WORK_IN_PART && awaits != AWAITS_UNKNOWN_IN_PART) ||
            !idle_waits_goes_by_sockets(idle, set, row->key))
            continue;
        const struct process_identity *identity = sample_set_thread(set, row->key.thread)->process;
        struct process_waits *process = hash_table_insert(&processes, &identity, NULL);
        ok = process;
        if (process)
            process->partly_read_ns += (double)row->values[WAIT_VALUE_BLOCKED];
    }
    for (size_t i = 0; i < processes.count; i++) {
        const struct process_waits *process = hash_table_at(&processes, i);
        if (process->partly_read_ns > negligible_ns)
            coverage_add(sample_set_coverage(set), process->identity, &gap);
    }
    hash_table_clear(&processes);
    return ok;
}
