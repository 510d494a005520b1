#include "report/recording/gaps.h"

#include <string.h>

/* Reasons are fixed sentences, so only a made-up batch comes near this. */
#define MAX_GAPS 256

struct member {
    uint32_t gap;
    uint32_t process;
};

void gaps_init(struct gaps *gaps, struct catalog *catalog)
{
    *gaps = (struct gaps){catalog, HASH_TABLE_OF(struct gap, key), HASH_SET_OF(struct member)};
}

void gaps_clear(struct gaps *gaps)
{
    for (size_t i = 0; i < gaps->entries.count; i++) {
        struct gap *gap = hash_table_at(&gaps->entries, i);
        array_clear(&gap->processes);
    }
    hash_table_clear(&gaps->entries);
    hash_table_clear(&gaps->members);
}

static struct gap *find_or_add(struct gaps *gaps, struct gap_key key)
{
    if (gaps->entries.count >= MAX_GAPS && !hash_table_find(&gaps->entries, &key))
        key = (struct gap_key){key.profile, key.state, catalog_add_text(gaps->catalog, coverage_no_room.reason),
                               catalog_add_text(gaps->catalog, coverage_no_room.remedy)};
    return hash_table_insert(&gaps->entries, &key, NULL);
}

struct gap *gaps_add(struct gaps *gaps, const struct gap_key *key, uint32_t process, uint32_t window)
{
    struct gap *gap = find_or_add(gaps, *key);
    bool is_new = false;
    if (!gap ||
        !hash_table_insert(&gaps->members, &(struct member){hash_table_index(&gaps->entries, gap), process}, &is_new) ||
        (is_new && !array_push(&gap->processes, process))) {
        gaps->catalog->failed = true;
        return NULL;
    }
    gap->window_count += !gap->window_count || gap->last_window != window;
    gap->last_window = window;
    return gap;
}

static int compare_processes(const void *first, const void *second, void *catalog)
{
    const struct report_process_key *a = &catalog_process(catalog, *(const uint32_t *)first)->key;
    const struct report_process_key *b = &catalog_process(catalog, *(const uint32_t *)second)->key;
    if (a->comm != b->comm)
        return strcmp(catalog_text(catalog, a->comm), catalog_text(catalog, b->comm));
    return a->host != b->host ? (a->host > b->host ? 1 : -1) : (a->pid > b->pid) - (a->pid < b->pid);
}

static bool differ_only_in_profile(const struct gap *a, const struct gap *b)
{
    return a->key.state == b->key.state && a->key.reason == b->key.reason && a->key.remedy == b->key.remedy &&
           a->window_count == b->window_count && a->processes.count == b->processes.count &&
           memcmp(a->processes.items, b->processes.items, a->processes.count * sizeof(uint32_t)) == 0;
}

void gaps_finish(struct gaps *gaps)
{
    for (size_t i = 0; i < gaps->entries.count && !gaps->catalog->failed; i++) {
        struct gap *gap = hash_table_at(&gaps->entries, i), *first = gap;
        qsort_r(gap->processes.items, gap->processes.count, sizeof(uint32_t), compare_processes, gaps->catalog);
        for (size_t earlier = 0; earlier < i && first == gap; earlier++)
            if (differ_only_in_profile(gaps_at(gaps, earlier), gap))
                first = hash_table_at(&gaps->entries, earlier);
        first->told_profiles |= PROFILE_BIT(gap->key.profile);
    }
}

bool gaps_is_whole_host(const struct catalog *catalog, uint32_t process)
{
    return catalog_process(catalog, process)->key.pid == NO_ID && !catalog_process(catalog, process)->key.comm;
}

unsigned gaps_unmeasured_profiles(const struct gaps *gaps, uint32_t process)
{
    struct report_process_key key = {.pid = NO_ID, .host = catalog_process(gaps->catalog, process)->key.host};
    const struct report_process *entry = hash_table_find(&gaps->catalog->processes, &key);
    uint32_t host = entry ? hash_table_index(&gaps->catalog->processes, entry) : process;
    unsigned profiles = 0;
    for (uint32_t i = 0; i < gaps->entries.count; i++)
        if (gaps_at(gaps, i)->key.state == COVERAGE_NONE &&
            (hash_table_find(&gaps->members, &(struct member){i, process}) ||
             hash_table_find(&gaps->members, &(struct member){i, host})))
            profiles |= PROFILE_BIT(gaps_at(gaps, i)->key.profile);
    return profiles;
}
