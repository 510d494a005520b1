#include "model/coverage.h"

#include <string.h>

const char *coverage_state_name(enum coverage_state state)
{
    return state == COVERAGE_NONE ? "none" : "partial";
}

static void clear_entry(struct coverage_entry *entry)
{
    free((char *)entry->gap.reason);
    free((char *)entry->gap.remedy);
    free(entry->comm);
    array_clear(&entry->pids);
}

static struct coverage_entry *find_or_add(struct coverage *coverage, const char *comm, const struct coverage_gap *gap)
{
    const char *remedy = gap->remedy ? gap->remedy : "";
    for (size_t i = 0; i < coverage->entries.count; i++) {
        struct coverage_entry *entry = &coverage->entries.items[i];
        if (entry->gap.profiles == gap->profiles && entry->gap.state == gap->state && !strcmp(entry->comm, comm) &&
            !strcmp(entry->gap.reason, gap->reason) && !strcmp(entry->gap.remedy, remedy))
            return entry;
    }
    if (coverage->entries.count < COVERAGE_MAX_ENTRIES) {
        struct coverage_entry entry = {{gap->profiles, gap->state, strdup(gap->reason), strdup(remedy)},
                                       .comm = strdup(comm)};
        if (entry.gap.reason && entry.gap.remedy && entry.comm && array_push(&coverage->entries, entry))
            return &coverage->entries.items[coverage->entries.count - 1];
        clear_entry(&entry);
    }
    coverage->omitted_profiles |= gap->profiles;
    return NULL;
}

static void add_pid(struct coverage_entry *entry, uint32_t pid)
{
    for (size_t i = 0; i < entry->pids.count; i++) {
        if (entry->pids.items[i] == pid)
            return;
    }
    entry->has_more_pids |= entry->pids.count == COVERAGE_MAX_PIDS || !array_push(&entry->pids, pid);
}

void coverage_add(struct coverage *coverage, const struct process_identity *process, const struct coverage_gap *gap)
{
    const char *comm = process ? process_identity_label(process, "comm") : NULL;
    struct coverage_entry *entry = find_or_add(coverage, comm ? comm : "", gap);
    if (entry && process)
        add_pid(entry, process->pid);
}

void coverage_merge(struct coverage *coverage, const struct coverage *other)
{
    coverage->omitted_profiles |= other->omitted_profiles;
    for (size_t i = 0; i < other->entries.count; i++) {
        const struct coverage_entry *source = &other->entries.items[i];
        struct coverage_entry *entry = find_or_add(coverage, source->comm, &source->gap);
        if (!entry)
            continue;
        entry->has_more_pids |= source->has_more_pids;
        for (size_t j = 0; j < source->pids.count; j++)
            add_pid(entry, source->pids.items[j]);
    }
}

void coverage_clear(struct coverage *coverage)
{
    for (size_t i = 0; i < coverage->entries.count; i++)
        clear_entry(&coverage->entries.items[i]);
    array_clear(&coverage->entries);
    coverage->omitted_profiles = 0;
}
