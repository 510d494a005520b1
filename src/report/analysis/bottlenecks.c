#include "report/analysis/bottlenecks.h"

#include <stdio.h>
#include <string.h>

#include "report/analysis/tally.h"

/* A process with less of a step's time than this is one of a crowd, such as a server's workers. */
#define NOTABLE_SHARE 0.2
#define MAX_LABEL_BYTES 4096

struct step_total {
    struct chain_step step;
    int64_t wait_ns;
};

struct parsed_label {
    uint32_t text;
    struct chain_key key; /* without steps if it is no chain */
};

static bool parse_step(struct catalog *catalog, char *text, struct chain_step *step)
{
    const char *pid = strsep(&text, ":"), *thread = strsep(&text, ":"), *state = strsep(&text, ":");
    if (!text || !pid[0] || strlen(pid) > 9 || pid[strspn(pid, "0123456789")])
        return false;
    char *callers = strstr(text, WAIT_CHAIN_CALLER);
    step->callers = catalog_add_text(catalog, callers);
    if (callers)
        *callers = '\0';
    step->pid = (uint32_t)strtoul(pid, NULL, 10);
    step->thread = catalog_add_text(catalog, thread);
    step->state = catalog_add_text(catalog, state);
    step->function = catalog_add_text(catalog, text);
    return true;
}

struct hash_table wait_chain_cache(void)
{
    return HASH_TABLE_OF(struct parsed_label, text);
}

struct chain_key wait_chain_parse(struct catalog *catalog, struct hash_table *parsed, uint32_t text)
{
    bool created;
    struct parsed_label *label = hash_table_insert(parsed, &text, &created);
    catalog->failed |= !label;
    if (label && created) {
        char copy[MAX_LABEL_BYTES], *rest = copy;
        bool is_chain = snprintf(copy, sizeof(copy), "%s", catalog_text(catalog, text)) < (int)sizeof(copy);
        while (is_chain && rest)
            is_chain = label->key.step_count < WAIT_CHAIN_MAX_STEPS &&
                       parse_step(catalog, strsep(&rest, ";"), &label->key.steps[label->key.step_count++]);
        label->key.step_count *= is_chain;
    }
    return label ? label->key : (struct chain_key){0};
}

static bool has_state(const struct catalog *catalog, const struct chain_step *step, const char *state)
{
    return strcmp(catalog_text(catalog, step->state), state) == 0;
}

/* To wait for a thread that waits for work is to wait for work, unless that thread has a lock meanwhile, or the work
 * that it waits for is being made. */
bool wait_chain_leads_to_idleness(const struct catalog *catalog, const struct chain_key *chain, uint32_t wait)
{
    const struct chain_step *last = &chain->steps[chain->step_count - 1];
    if (wait == WAIT_LOCK ||
        !(has_state(catalog, last, WAIT_CHAIN_IDLE) || has_state(catalog, last, wait_kind_name(WAIT_TIMER))))
        return false;
    const struct chain_step *step = chain->steps;
    while (step < last && !has_state(catalog, step, WAIT_CHAIN_IDLE) &&
           !has_state(catalog, step, wait_kind_name(WAIT_LOCK)))
        step++;
    return has_state(catalog, step, WAIT_CHAIN_IDLE);
}

static void add_chain(struct catalog *catalog, struct hash_table *chains, struct wait_chain added)
{
    struct chain_step *last = &added.key.steps[added.key.step_count - 1];
    if (has_state(catalog, last, wait_kind_name(WAIT_CPU))) {
        last->state = catalog_add_text(catalog, WAIT_CHAIN_RUNNING);
        added.runnable_ns = added.wait_ns;
    }
    struct wait_chain *chain = hash_table_insert(chains, &added.key, NULL);
    catalog->failed |= !chain;
    if (chain) {
        chain->wait_ns += added.wait_ns;
        chain->runnable_ns += added.runnable_ns;
    }
}

static struct hash_table sum_chains(const struct recording *recording, bool with_idle, struct tally *waiters)
{
    struct catalog *catalog = recording->catalog;
    struct hash_table chains = HASH_TABLE_OF(struct wait_chain, key), parsed = wait_chain_cache();
    uint32_t off_cpu = catalog_find_type(catalog, "off_cpu");
    for (size_t i = 0; i < recording->series.count; i++) {
        const struct series *series = recording_series(recording, i);
        if (series->key.type != off_cpu || (!with_idle && recording_class(recording, series) != CLASS_PLAIN))
            continue;
        const struct report_context *context = catalog_context(catalog, series->key.context);
        struct chain_key key = wait_chain_parse(catalog, &parsed, context->attributes[ATTRIBUTE_WAIT_CHAIN]);
        key.waiter = catalog_stack_owner(catalog, series->key.stack)->key.name;
        tally_add(waiters, key.waiter, series->value);
        if (key.step_count && (with_idle || !wait_chain_leads_to_idleness(catalog, &key, context->wait)))
            add_chain(catalog, &chains, (struct wait_chain){key, .wait_ns = series->value});
    }
    hash_table_clear(&parsed);
    return chains;
}

/* Adds to the step's time, and returns that. */
static int64_t add_step(struct catalog *catalog, struct hash_table *totals, struct chain_step step, int64_t wait_ns)
{
    struct step_total *total = hash_table_insert(totals, &step, NULL);
    catalog->failed |= !total;
    return total && !__builtin_add_overflow(total->wait_ns, wait_ns, &total->wait_ns) ? total->wait_ns : 0;
}

static struct chain_step of_any_process(struct chain_step step)
{
    step.pid = UINT32_MAX;
    return step;
}

static struct hash_table merge_crowds(struct catalog *catalog, const struct hash_table *chains)
{
    struct hash_table totals = HASH_TABLE_OF(struct step_total, step), merged = HASH_TABLE_OF(struct wait_chain, key);
    for (size_t i = 0; i < chains->count; i++) {
        const struct wait_chain *chain = hash_table_at(chains, i);
        for (uint32_t s = 0; s < chain->key.step_count; s++) {
            add_step(catalog, &totals, chain->key.steps[s], chain->wait_ns);
            add_step(catalog, &totals, of_any_process(chain->key.steps[s]), chain->wait_ns);
        }
    }
    for (size_t i = 0; i < chains->count; i++) {
        struct wait_chain chain = *(const struct wait_chain *)hash_table_at(chains, i);
        for (struct chain_step *step = chain.key.steps; step < chain.key.steps + chain.key.step_count; step++)
            if ((double)add_step(catalog, &totals, *step, 0) <
                NOTABLE_SHARE * (double)add_step(catalog, &totals, of_any_process(*step), 0))
                step->pid = 0;
        add_chain(catalog, &merged, chain);
    }
    hash_table_clear(&totals);
    return merged;
}

static int compare_chains(const void *first, const void *second)
{
    const struct wait_chain *a = first, *b = second;
    return a->wait_ns != b->wait_ns ? (a->wait_ns > b->wait_ns ? -1 : 1) : memcmp(&a->key, &b->key, sizeof(a->key));
}

static int compare_ends(const void *first, const void *second)
{
    const struct bottleneck *a = first, *b = second;
    return a->wait_ns != b->wait_ns ? (a->wait_ns > b->wait_ns ? -1 : 1) : memcmp(&a->step, &b->step, sizeof(a->step));
}

struct bottlenecks bottlenecks_make(const struct recording *recording, bool with_idle)
{
    struct catalog *catalog = recording->catalog;
    struct tally waiters = TALLY(&catalog->failed);
    struct hash_table exact = sum_chains(recording, with_idle, &waiters);
    struct bottlenecks made = {HASH_TABLE_OF(struct bottleneck, step), merge_crowds(catalog, &exact), 0, 0};
    hash_table_clear(&exact);
    for (size_t i = 0; i < waiters.rows.count; i++)
        made.all_waits_ns += tally_at(&waiters, i)->value;
    for (size_t i = 0; i < made.chains.count; i++) {
        struct wait_chain *chain = hash_table_at(&made.chains, i);
        const struct tally_row *waiter = hash_table_find(&waiters.rows, &(uint64_t){chain->key.waiter});
        struct bottleneck *end = hash_table_insert(&made.ends, &chain->key.steps[chain->key.step_count - 1], NULL);
        catalog->failed |= !end;
        if (end) {
            end->wait_ns += chain->wait_ns;
            end->runnable_ns += chain->runnable_ns;
        }
        chain->waiter_ns = waiter ? waiter->value : 0;
        made.total_ns += chain->wait_ns;
    }
    tally_clear(&waiters);
    if (made.ends.count) {
        qsort(made.chains.entries, made.chains.count, sizeof(struct wait_chain), compare_chains);
        qsort(made.ends.entries, made.ends.count, sizeof(struct bottleneck), compare_ends);
    }
    return made;
}

void bottlenecks_clear(struct bottlenecks *bottlenecks)
{
    hash_table_clear(&bottlenecks->ends);
    hash_table_clear(&bottlenecks->chains);
}

bool bottleneck_ends(const struct bottleneck *bottleneck, const struct wait_chain *chain)
{
    return memcmp(&bottleneck->step, &chain->key.steps[chain->key.step_count - 1], sizeof(bottleneck->step)) == 0;
}
