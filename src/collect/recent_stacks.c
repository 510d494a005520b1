#include "collect/recent_stacks.h"

#include "base/macros.h"

#define MAX_STACKS 1024
#define MAX_STACKS_OF_A_KIND 4
#define MAX_AGE_NS (120 * NS_PER_S)

struct tally {
    uint64_t likeness;
    unsigned count;
};

static void keep(struct recent_stacks *recent, struct hash_table *tallies, struct lender lender,
                 const struct sample_set *source)
{
    struct tally *tally =
        recent->lenders.count < MAX_STACKS ? hash_table_insert(tallies, &lender.likeness, NULL) : NULL;
    if (!tally || tally->count == MAX_STACKS_OF_A_KIND)
        return;
    lender.stack = sample_set_import(recent->set, source, (struct sample_key){.stack = lender.stack}).stack;
    if (!sample_set_counters(recent->set)->overflow)
        tally->count += array_push(&recent->lenders, lender);
}

void recent_stacks_renew(struct recent_stacks *recent, const lender_list *fresh, const struct sample_set *set,
                         const struct hash_table *running, uint64_t now_ns, size_t max_bytes)
{
    struct recent_stacks next = {.set = fresh->count || recent->lenders.count ? sample_set_new(max_bytes) : NULL};
    struct hash_table tallies = HASH_TABLE_OF(struct tally, likeness);
    for (size_t i = fresh->count; next.set && i--;)
        keep(&next, &tallies, fresh->items[i], set);
    for (size_t i = 0; next.set && i < recent->lenders.count; i++) {
        struct lender lender = recent->lenders.items[i];
        if (now_ns - lender.time_ns < MAX_AGE_NS && hash_table_find(running, &lender.likeness))
            keep(&next, &tallies, lender, recent->set);
    }
    hash_table_clear(&tallies);
    recent_stacks_clear(recent);
    *recent = next;
}

void recent_stacks_clear(struct recent_stacks *recent)
{
    sample_set_free(recent->set);
    array_clear(&recent->lenders);
    recent->set = NULL;
}
