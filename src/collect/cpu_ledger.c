/*
 * How a thread's total gets its stacks
 *
 * 1. Time that samples are known to miss, because they were lost or the kernel is out of sight, goes under a marker.
 *    It is taken from the threads whose samples fall short of their totals, in proportion.
 * 2. A thread's own samples divide the rest.
 * 3. A thread without a sample borrows from like threads: first of its own process, then of like processes. A sample
 *    of a thread that ran for t lends period * exp(-t / period). That factor is the chance that such a thread has no
 *    sample, so on average each function lends just the time that it has in unsampled threads, and a busy thread lends
 *    nothing to an idle pool. Each borrower takes one stretch of the lenders' stacks, and not a little of all, so the
 *    rows grow with the sum of the two and not with their product.
 * 4. A kind of thread that has no sample at all borrows from its own samples of the last windows.
 * 5. What is left is [unsampled].
 *
 * Only a thread's own samples give their attributes: what one thread worked for says nothing of another.
 */
#include "collect/cpu_ledger.h"

#include <math.h>

#include "base/hash_table.h"
#include "collect/like_threads.h"

/* Chance seldom leaves the lenders with less than this part of what is wanted. Beyond it they are not alike. */
#define MAX_LEVERAGE 8
/* A thread that is less likely than this to go without a sample is busy, and lends nothing. */
#define LEAST_CHANCE 0.005
/* Chance does not leave this many periods without a sample. */
#define NOTABLE_UNSAMPLED_PERIODS 10
#define NOTABLE_UNSAMPLED_SHARE 0.25
#define RECENT_SHARE 8 /* of the bytes */

struct cpu_thread {
    uint64_t serial;
    uint64_t likeness[LIKENESS_COUNT];
    uint32_t index;         /* in the set */
    uint32_t next_borrower; /* in its group: an index + 1, or 0 */
    bool has_total;
    bool totals_only;
    uint64_t total_ns;
    uint64_t sampled_ns;
    uint64_t left_ns;         /* while settling: the part of the total that is in no row yet, */
    uint64_t left_sampled_ns; /* the samples that have not had their share, */
    uint64_t exposure_ns;     /* and the time in which its samples were taken */
};

struct cpu_part {
    struct {
        uint64_t thread_serial;
        struct sample_key sample;
    } key;
    uint64_t sampled_ns;
};

struct cpu_ledger {
    struct sample_set *set;
    struct hash_table threads;
    struct hash_table parts;
    size_t max_bytes;
};

struct cpu_ledger *cpu_ledger_new(struct sample_pool *pool, size_t max_bytes)
{
    struct cpu_ledger *ledger = malloc(sizeof(*ledger));
    if (!ledger)
        return NULL;
    *ledger = (struct cpu_ledger){sample_set_new_pooled(pool, max_bytes), HASH_TABLE_OF(struct cpu_thread, serial),
                                  HASH_TABLE_OF(struct cpu_part, key), max_bytes};
    if (ledger->set)
        return ledger;
    free(ledger);
    return NULL;
}

struct cpu_ledger *cpu_ledger_copy(const struct cpu_ledger *ledger)
{
    struct cpu_ledger *copy = calloc(1, sizeof(*copy));
    if (!copy)
        return NULL;
    copy->max_bytes = ledger->max_bytes;
    copy->set = sample_set_copy(ledger->set);
    if (copy->set && hash_table_copy(&copy->threads, &ledger->threads) && hash_table_copy(&copy->parts, &ledger->parts))
        return copy;
    cpu_ledger_free(copy);
    return NULL;
}

void cpu_ledger_free(struct cpu_ledger *ledger)
{
    if (!ledger)
        return;
    sample_set_free(ledger->set);
    hash_table_clear(&ledger->threads);
    hash_table_clear(&ledger->parts);
    free(ledger);
}

struct sample_set *cpu_ledger_set(struct cpu_ledger *ledger)
{
    return ledger->set;
}

/* Each table has a limit of its own, so that many stacks leave room for the threads' totals. */
static void *find_or_add(struct cpu_ledger *ledger, struct hash_table *table, const void *key)
{
    void *entry = hash_table_find(table, key);
    if (!entry && hash_table_bytes(table) < ledger->max_bytes / 2 + sample_set_context_bytes(ledger->set))
        entry = hash_table_insert(table, key, NULL);
    sample_set_counters(ledger->set)->overflow += !entry;
    return entry;
}

static void add_time(struct cpu_ledger *ledger, struct sample_key key, uint64_t time_ns)
{
    if (time_ns)
        sample_set_values(ledger->set, key)[CPU_VALUE_NS] += (int64_t)time_ns;
}

static void give(struct cpu_ledger *ledger, struct cpu_thread *thread, uint32_t stack, uint64_t time_ns)
{
    time_ns = MIN(time_ns, thread->left_ns);
    thread->left_ns -= time_ns;
    add_time(ledger, (struct sample_key){.thread = thread->index, .stack = stack}, time_ns);
}

static void give_to_marker(struct cpu_ledger *ledger, struct cpu_thread *thread, enum marker marker, uint64_t time_ns)
{
    if (time_ns && thread->left_ns)
        give(ledger, thread, sample_set_add_marker(ledger->set, marker), time_ns);
}

void cpu_ledger_add_sample(struct cpu_ledger *ledger, uint64_t thread_serial, struct sample_key key, uint64_t period_ns)
{
    sample_set_values(ledger->set, key)[CPU_VALUE_SAMPLES]++;
    if (!thread_serial) {
        add_time(ledger, key, period_ns);
        return;
    }
    struct cpu_thread *thread = find_or_add(ledger, &ledger->threads, &thread_serial);
    if (!thread)
        return;
    thread->index = key.thread;
    thread->sampled_ns += period_ns;
    struct cpu_part *part = find_or_add(ledger, &ledger->parts, &(struct cpu_part){.key = {thread_serial, key}});
    if (part)
        part->sampled_ns += period_ns;
}

void cpu_ledger_set_total(struct cpu_ledger *ledger, const struct sample_origin *origin, uint64_t cpu_ns)
{
    if (!cpu_ns && !hash_table_find(&ledger->threads, &origin->thread_serial))
        return;
    uint32_t index = sample_set_add_thread(ledger->set, &origin->thread);
    struct cpu_thread *thread = find_or_add(ledger, &ledger->threads, &origin->thread_serial);
    if (!thread) {
        add_time(ledger,
                 (struct sample_key){.thread = index, .stack = sample_set_add_marker(ledger->set, MARKER_OVERFLOW)},
                 cpu_ns);
        return;
    }
    thread->index = index;
    thread->has_total = true;
    thread->totals_only = origin->program && origin->program->detail == DETAIL_TOTALS;
    thread->total_ns = cpu_ns;
    like_threads_describe(origin, thread->likeness);
}

static struct cpu_thread *thread_at(const struct cpu_ledger *ledger, size_t index)
{
    return hash_table_at(&ledger->threads, index);
}

static struct cpu_thread *thread_of(const struct cpu_ledger *ledger, const struct cpu_part *part)
{
    return hash_table_find(&ledger->threads, &part->key.thread_serial);
}

static uint64_t shortfall_ns(const struct cpu_thread *thread)
{
    return thread->left_ns - MIN(thread->sampled_ns, thread->left_ns);
}

static uint64_t share_of(uint64_t amount, uint64_t part, uint64_t whole)
{
    return part >= whole ? amount : (uint64_t)((unsigned __int128)amount * part / whole);
}

static void mark_lost(struct cpu_ledger *ledger, uint64_t lost_ns)
{
    uint64_t all_short_ns = 0;
    for (size_t i = 0; i < ledger->threads.count; i++)
        all_short_ns += shortfall_ns(thread_at(ledger, i));
    for (size_t i = 0; i < ledger->threads.count; i++) {
        struct cpu_thread *thread = thread_at(ledger, i);
        give_to_marker(ledger, thread, MARKER_LOST, share_of(shortfall_ns(thread), lost_ns, all_short_ns));
    }
}

struct group {
    uint64_t likeness;
    uint64_t total_ns, sampled_ns, shortfall_ns;
    uint64_t wanted_ns; /* by its threads without a sample */
    double offered_ns;
    double owed_ns;    /* what rounding and the borrowers so far have left of the lenders so far */
    uint32_t borrower; /* the next one's index + 1 */
};

static struct group *group_of(const struct hash_table *groups, const struct cpu_thread *thread, enum likeness likeness)
{
    return thread->has_total ? hash_table_find(groups, &thread->likeness[likeness]) : NULL;
}

/* Without memory a thread is in no group, and so neither lends nor borrows. */
static struct hash_table sum_groups(const struct cpu_ledger *ledger, enum likeness likeness)
{
    struct hash_table groups = HASH_TABLE_OF(struct group, likeness);
    for (size_t i = 0; i < ledger->threads.count; i++) {
        const struct cpu_thread *thread = thread_at(ledger, i);
        struct group *group = thread->has_total ? hash_table_insert(&groups, &thread->likeness[likeness], NULL) : NULL;
        if (!group)
            continue;
        group->total_ns += thread->total_ns;
        group->sampled_ns += thread->sampled_ns;
        group->shortfall_ns += shortfall_ns(thread);
        group->wanted_ns += thread->left_ns;
    }
    return groups;
}

static void mark_kernel(struct cpu_ledger *ledger)
{
    struct hash_table groups = sum_groups(ledger, LIKE_IN_LIKE_PROCESSES);
    for (size_t i = 0; i < ledger->threads.count; i++) {
        struct cpu_thread *thread = thread_at(ledger, i);
        const struct group *group = group_of(&groups, thread, LIKE_IN_LIKE_PROCESSES);
        if (group && group->wanted_ns > group->sampled_ns)
            give_to_marker(ledger, thread, MARKER_KERNEL_OR_UNSAMPLED,
                           share_of(shortfall_ns(thread), group->wanted_ns - group->sampled_ns, group->shortfall_ns));
    }
    hash_table_clear(&groups);
}

static void divide_among_own_samples(struct cpu_ledger *ledger)
{
    for (size_t i = 0; i < ledger->parts.count; i++) {
        const struct cpu_part *part = hash_table_at(&ledger->parts, i);
        struct cpu_thread *thread = thread_of(ledger, part);
        uint64_t time_ns = share_of(thread->left_ns, part->sampled_ns, thread->left_sampled_ns);
        thread->left_ns -= time_ns;
        thread->left_sampled_ns -= part->sampled_ns;
        add_time(ledger, part->key.sample, time_ns);
    }
    for (size_t i = 0; i < ledger->threads.count; i++) {
        struct cpu_thread *thread = thread_at(ledger, i);
        if (thread->left_sampled_ns)
            give_to_marker(ledger, thread, MARKER_OVERFLOW, thread->left_ns);
        if (thread->totals_only)
            give_to_marker(ledger, thread, MARKER_TOTALS_ONLY, thread->left_ns);
    }
}

/* Without memory some are missing. */
static lender_list list_lenders(const struct cpu_ledger *ledger, enum likeness likeness, struct cpu_sampling sampling)
{
    lender_list lenders = {0};
    for (size_t i = 0; i < ledger->parts.count; i++) {
        const struct cpu_part *part = hash_table_at(&ledger->parts, i);
        const struct cpu_thread *thread = thread_of(ledger, part);
        double chance = exp(-(double)thread->exposure_ns / (double)sampling.period_ns);
        struct lender lender = {thread->likeness[likeness], part->key.sample.stack, (double)part->sampled_ns * chance,
                                sampling.end_ns};
        if (thread->has_total && !thread->totals_only && chance >= LEAST_CHANCE && !array_push(&lenders, lender))
            break;
    }
    return lenders;
}

static void lend_stack(struct cpu_ledger *ledger, struct group *group, uint32_t stack, double offer_ns)
{
    group->owed_ns += offer_ns * MIN((double)group->wanted_ns / group->offered_ns, MAX_LEVERAGE);
    while (group->borrower && group->owed_ns >= 0.5) {
        struct cpu_thread *borrower = thread_at(ledger, group->borrower - 1);
        uint64_t time_ns = MIN((uint64_t)llround(group->owed_ns), borrower->left_ns);
        give(ledger, borrower, stack, time_ns);
        group->owed_ns -= (double)time_ns;
        if (!borrower->left_ns)
            group->borrower = borrower->next_borrower;
    }
}

/* The lenders' stacks are in `source`. Returns the groups. */
static struct hash_table lend(struct cpu_ledger *ledger, enum likeness likeness, const lender_list *lenders,
                              const struct sample_set *source)
{
    struct hash_table groups = sum_groups(ledger, likeness);
    for (size_t i = 0; i < ledger->threads.count; i++) {
        struct cpu_thread *thread = thread_at(ledger, i);
        struct group *group = group_of(&groups, thread, likeness);
        if (group && thread->left_ns) {
            thread->next_borrower = group->borrower;
            group->borrower = (uint32_t)i + 1;
        }
    }
    for (size_t i = 0; i < lenders->count; i++) {
        struct group *group = hash_table_find(&groups, &lenders->items[i].likeness);
        if (group)
            group->offered_ns += lenders->items[i].offer_ns;
    }
    for (size_t i = 0; i < lenders->count; i++) {
        struct group *group = hash_table_find(&groups, &lenders->items[i].likeness);
        struct sample_key key = {.stack = lenders->items[i].stack};
        if (group && group->borrower)
            lend_stack(ledger, group, (source == ledger->set ? key : sample_set_import(ledger->set, source, key)).stack,
                       lenders->items[i].offer_ns);
    }
    return groups;
}

static void lend_within_processes(struct cpu_ledger *ledger, struct cpu_sampling sampling)
{
    lender_list lenders = list_lenders(ledger, LIKE_IN_ONE_PROCESS, sampling);
    struct hash_table groups = lend(ledger, LIKE_IN_ONE_PROCESS, &lenders, ledger->set);
    /* The next to borrow are whole groups without a sample. */
    for (size_t i = 0; i < ledger->threads.count; i++) {
        const struct group *group = group_of(&groups, thread_at(ledger, i), LIKE_IN_ONE_PROCESS);
        if (group)
            thread_at(ledger, i)->exposure_ns = group->total_ns;
    }
    hash_table_clear(&groups);
    array_clear(&lenders);
}

static void lend_across_processes_and_windows(struct cpu_ledger *ledger, struct cpu_sampling sampling,
                                              struct recent_stacks *recent)
{
    lender_list lenders = list_lenders(ledger, LIKE_IN_LIKE_PROCESSES, sampling);
    struct hash_table groups = lend(ledger, LIKE_IN_LIKE_PROCESSES, &lenders, ledger->set);
    hash_table_clear(&groups);
    groups = lend(ledger, LIKE_IN_LIKE_PROCESSES, &recent->lenders, recent->set);
    if (!sampling.goes_on)
        recent_stacks_renew(recent, &lenders, ledger->set, &groups, sampling.end_ns, ledger->max_bytes / RECENT_SHARE);
    hash_table_clear(&groups);
    array_clear(&lenders);
}

static void tell_of_unsampled(struct cpu_ledger *ledger, uint64_t period_ns)
{
    static const struct coverage_gap gap = {
        PROFILE_BIT(PROFILE_CPU), COVERAGE_PARTIAL,
        "the functions of threads that ran too briefly to be sampled; their time is under [unsampled], and with the "
        "perf engine it lacks their exits",
        "raise -F, or use the BPF engine"};
    uint64_t all_ns = 0, left_ns = 0;
    for (size_t i = 0; i < ledger->threads.count; i++) {
        all_ns += thread_at(ledger, i)->total_ns;
        left_ns += thread_at(ledger, i)->left_ns;
    }
    if (left_ns > NOTABLE_UNSAMPLED_PERIODS * period_ns && (double)left_ns > NOTABLE_UNSAMPLED_SHARE * (double)all_ns)
        coverage_add(sample_set_coverage(ledger->set), NULL, &gap);
}

struct sample_set *cpu_ledger_settle(struct cpu_ledger *ledger, struct cpu_sampling sampling,
                                     struct recent_stacks *recent)
{
    for (size_t i = 0; i < ledger->threads.count; i++) {
        struct cpu_thread *thread = thread_at(ledger, i);
        thread->left_ns = thread->exposure_ns = thread->has_total ? thread->total_ns : thread->sampled_ns;
        thread->left_sampled_ns = thread->sampled_ns;
    }
    mark_lost(ledger, sampling.lost_ns);
    if (sampling.misses_kernel)
        mark_kernel(ledger);
    divide_among_own_samples(ledger);
    lend_within_processes(ledger, sampling);
    lend_across_processes_and_windows(ledger, sampling, recent);
    if (!sampling.misses_kernel)
        tell_of_unsampled(ledger, sampling.period_ns);
    for (size_t i = 0; i < ledger->threads.count; i++)
        give_to_marker(ledger, thread_at(ledger, i),
                       sampling.misses_kernel ? MARKER_KERNEL_OR_UNSAMPLED : MARKER_UNSAMPLED, UINT64_MAX);
    struct sample_set *set = ledger->set;
    ledger->set = NULL;
    cpu_ledger_free(ledger);
    return set;
}
