#include "model/coverage.h"

#include <string.h>

const char *coverage_state_name(enum coverage_state state)
{
    return state == COVERAGE_NONE ? "none" : "partial";
}

const struct coverage_gap coverage_no_room = {PROFILES_ALL, COVERAGE_PARTIAL,
                                              "there are more gaps than this list has room for",
                                              "ask about one process with: quartet doctor -p PID"};

bool coverage_gap_equals(const struct coverage_gap *left, const struct coverage_gap *right)
{
    return left->profiles == right->profiles && left->state == right->state && !strcmp(left->reason, right->reason) &&
           !strcmp(left->remedy ? left->remedy : "", right->remedy ? right->remedy : "");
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
        if (!strcmp(entry->comm, comm) && coverage_gap_equals(&entry->gap, gap))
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

bool coverage_remove(struct coverage *coverage, const struct coverage_gap *gap)
{
    for (size_t i = 0; i < coverage->entries.count; i++) {
        struct coverage_entry *entry = &coverage->entries.items[i];
        if (!entry->pids.count && coverage_gap_equals(&entry->gap, gap)) {
            clear_entry(entry);
            memmove(entry, entry + 1, (--coverage->entries.count - i) * sizeof(*entry));
            return true;
        }
    }
    return false;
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
