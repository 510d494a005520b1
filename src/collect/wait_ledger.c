#include "collect/wait_ledger.h"

#include <math.h>
#include <stdlib.h>

#include "base/hash_table.h"

/* A remainder this small is the edge of a window or a rare short wait, and not worth a frame of its own. */
#define NEGLIGIBLE_SHARE 0.02

struct weighed {
    double exact[WAIT_VALUES];
    double estimated[WAIT_VALUES];
};

struct stack_part {
    struct {
        uint64_t thread_serial;
        struct sample_key sample;
    } key;
    struct weighed values;
};

struct account_key {
    uint64_t thread_serial;
    uint64_t kind;
};

struct account {
    struct account_key key;
    struct weighed sums;
    bool has_total; /* not if the record of the thread's exit was lost, or it is no longer recorded */
    struct sample_key rest;
    double total[WAIT_VALUES];
    double given[WAIT_VALUES];
};

struct wait_ledger {
    struct sample_set *set;
    struct hash_table parts;
    struct hash_table accounts;
    size_t max_bytes;
    bool has_failed; /* for good, since a total that found no account must not be given to stacks as well */
    struct wait_total lost;
};

struct wait_ledger *wait_ledger_new(struct sample_pool *pool, size_t max_bytes)
{
    struct wait_ledger *ledger = malloc(sizeof(*ledger));
    if (!ledger)
        return NULL;
    *ledger = (struct wait_ledger){sample_set_new_pooled(pool, max_bytes), HASH_TABLE_OF(struct stack_part, key),
                                   HASH_TABLE_OF(struct account, key), .max_bytes = max_bytes};
    if (ledger->set)
        return ledger;
    free(ledger);
    return NULL;
}

struct wait_ledger *wait_ledger_copy(const struct wait_ledger *ledger)
{
    struct wait_ledger *copy = calloc(1, sizeof(*copy));
    if (!copy)
        return NULL;
    copy->max_bytes = ledger->max_bytes;
    copy->has_failed = ledger->has_failed;
    copy->lost = ledger->lost;
    copy->set = sample_set_copy(ledger->set);
    if (copy->set && hash_table_copy(&copy->parts, &ledger->parts) &&
        hash_table_copy(&copy->accounts, &ledger->accounts))
        return copy;
    wait_ledger_free(copy);
    return NULL;
}

void wait_ledger_free(struct wait_ledger *ledger)
{
    if (!ledger)
        return;
    sample_set_free(ledger->set);
    hash_table_clear(&ledger->parts);
    hash_table_clear(&ledger->accounts);
    free(ledger);
}

struct sample_set *wait_ledger_set(struct wait_ledger *ledger)
{
    return ledger->set;
}

static void to_values(double values[WAIT_VALUES], struct wait_total total)
{
    values[WAIT_VALUE_COUNT] = (double)total.count;
    values[WAIT_VALUE_BLOCKED] = (double)total.blocked_ns;
    values[WAIT_VALUE_RUNNABLE] = (double)total.runnable_ns;
}

static void *find_or_add(struct wait_ledger *ledger, struct hash_table *table, const void *key)
{
    void *entry = hash_table_find(table, key);
    /* Stacks stop first, which leaves room for the threads' totals. */
    size_t max_bytes = table == &ledger->parts ? ledger->max_bytes / 4 * 3 : ledger->max_bytes;
    bool has_room = hash_table_bytes(&ledger->parts) + hash_table_bytes(&ledger->accounts) < max_bytes;
    if (entry || !has_room || ledger->has_failed)
        return entry;
    entry = hash_table_insert(table, key, NULL);
    ledger->has_failed = !entry;
    return entry;
}

void wait_ledger_add_wait(struct wait_ledger *ledger, uint64_t thread_serial, struct sample_key key,
                          struct wait_total part, double weight)
{
    struct account *account = find_or_add(ledger, &ledger->accounts, &(struct account_key){thread_serial, key.variant});
    struct stack_part wanted = {.key = {thread_serial, key}};
    struct stack_part *stack = account ? find_or_add(ledger, &ledger->parts, &wanted.key) : NULL;
    /* Counted in the sums all the same, so that its share ends in the rest and not under another stack. */
    sample_set_counters(ledger->set)->overflow += !stack;
    double values[WAIT_VALUES];
    to_values(values, part);
    for (int i = 0; account && i < WAIT_VALUES; i++) {
        (weight > 1 ? account->sums.estimated : account->sums.exact)[i] += values[i] * weight;
        if (stack)
            (weight > 1 ? stack->values.estimated : stack->values.exact)[i] += values[i] * weight;
    }
}

static void add_rest(struct wait_ledger *ledger, struct sample_key rest, const double total[WAIT_VALUES],
                     const double given[WAIT_VALUES])
{
    for (int i = 0; i < WAIT_VALUES; i++) {
        int64_t left = llround(total[i]) - llround(given[i]);
        if (left > 0)
            sample_set_values(ledger->set, rest)[i] += left;
    }
}

void wait_ledger_add_total(struct wait_ledger *ledger, uint64_t thread_serial, struct sample_key rest,
                           struct wait_total total, bool is_last)
{
    struct account alone = {0};
    struct account_key key = {thread_serial, rest.variant};
    struct account *account =
        is_last ? hash_table_find(&ledger->accounts, &key) : find_or_add(ledger, &ledger->accounts, &key);
    to_values(account ? account->total : alone.total, total);
    if (account) {
        account->has_total = true;
        account->rest = rest;
    } else {
        sample_set_counters(ledger->set)->overflow += ledger->has_failed;
        add_rest(ledger, rest, alone.total, alone.given);
    }
}

void wait_ledger_add_lost(struct wait_ledger *ledger, struct wait_total total)
{
    ledger->lost.count += total.count;
    ledger->lost.blocked_ns += total.blocked_ns + total.runnable_ns;
}

static double share_of(const struct account *account, const struct weighed *part, int value)
{
    double total = account->total[value];
    double exact = account->sums.exact[value];
    double estimated = account->sums.estimated[value];
    if (estimated > 0 && total > exact)
        return part->exact[value] + part->estimated[value] * (total - exact) / estimated;
    if (exact > 0 && total - exact <= total * NEGLIGIBLE_SHARE)
        return part->exact[value] * total / exact;
    return part->exact[value];
}

/* A few weighted waits can stand for any length, so they get no more than the window. What they do get is not lost. */
static void estimate_missing_totals(struct wait_ledger *ledger, uint64_t window_ns)
{
    double found[WAIT_VALUES] = {0};
    bool has_lost = ledger->lost.blocked_ns;
    for (size_t index = 0; index < ledger->accounts.count; index++) {
        struct account *account = hash_table_at(&ledger->accounts, index);
        if (account->has_total)
            continue;
        const struct weighed *sums = &account->sums;
        double room_ns = (double)window_ns - sums->exact[WAIT_VALUE_BLOCKED] - sums->exact[WAIT_VALUE_RUNNABLE];
        double estimated_ns = sums->estimated[WAIT_VALUE_BLOCKED] + sums->estimated[WAIT_VALUE_RUNNABLE];
        double scale = has_lost || room_ns <= 0 ? 0 : room_ns < estimated_ns ? room_ns / estimated_ns : 1;
        for (int i = 0; i < WAIT_VALUES; i++)
            account->total[i] = sums->exact[i] + sums->estimated[i] * scale;
        found[WAIT_VALUE_COUNT] += account->total[WAIT_VALUE_COUNT];
        found[WAIT_VALUE_BLOCKED] += account->total[WAIT_VALUE_BLOCKED] + account->total[WAIT_VALUE_RUNNABLE];
    }
    double lost[WAIT_VALUES];
    to_values(lost, ledger->lost);
    if (has_lost)
        add_rest(ledger,
                 (struct sample_key){.stack = sample_set_add_marker(ledger->set, MARKER_LOST), .variant = WAIT_OTHER},
                 lost, found);
}

struct sample_set *wait_ledger_settle(struct wait_ledger *ledger, uint64_t window_ns)
{
    estimate_missing_totals(ledger, window_ns);
    for (size_t index = 0; index < ledger->parts.count; index++) {
        const struct stack_part *part = hash_table_at(&ledger->parts, index);
        struct account *account = hash_table_find(
            &ledger->accounts, &(struct account_key){part->key.thread_serial, part->key.sample.variant});
        int64_t *values = sample_set_values(ledger->set, part->key.sample);
        /* Rounding the running sum makes the parts add up to the total exactly. */
        for (int i = 0; i < WAIT_VALUES; i++) {
            int64_t before = llround(account->given[i]);
            account->given[i] += share_of(account, &part->values, i);
            values[i] += llround(account->given[i]) - before;
        }
    }
    for (size_t index = 0; index < ledger->accounts.count; index++) {
        struct account *account = hash_table_at(&ledger->accounts, index);
        if (!account->has_total)
            account->rest = (struct sample_key){.stack = sample_set_add_marker(ledger->set, MARKER_OVERFLOW),
                                                .variant = (uint32_t)account->key.kind};
        add_rest(ledger, account->rest, account->total, account->given);
    }
    struct sample_set *set = ledger->set;
    ledger->set = NULL;
    wait_ledger_free(ledger);
    return set;
}
