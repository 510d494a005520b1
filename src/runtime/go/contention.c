#include "runtime/go/contention.h"

#include <math.h>
#include <stdlib.h>

#include "model/wait.h"

#define SOLE_HOLDER_SHARE 0.95

/* One record's news. */
struct party {
    uint64_t function; /* 0 if it is not known */
    uint32_t stack;    /* in the set */
    double ticks;
    double count;
};

/* The parties of one function. */
struct group {
    struct party *start;
    struct party *end;
    double ticks;
    struct party *next; /* the first that has time left to be paired */
    double used_ticks;  /* of that one */
};

struct side {
    ARRAY_OF(struct party) parties;
    ARRAY_OF(struct group) groups; /* the heaviest first */
    double ticks;
    double count;
};

static bool add_party(struct side *side, struct party party)
{
    side->ticks += party.ticks;
    side->count += party.count;
    return array_push(&side->parties, party);
}

static bool add_news(struct side *side, const struct go_contention *contention, const struct go_records *records,
                     struct sample_set *set)
{
    for (size_t i = 0; i <= records->kept.count; i++) {
        const struct go_record *record = i < records->kept.count ? hash_table_at(&records->kept, i) : NULL;
        struct go_values news = go_records_news(records, record);
        if (!news.amount)
            continue;
        uint32_t stack = !contention->has_stacks ? sample_set_add_marker(set, MARKER_TOTALS_ONLY)
                         : record ? go_stacks_export(&records->stacks, contention->program, record->stack, set)
                                  : sample_set_add_marker(set, MARKER_OVERFLOW);
        if (!add_party(side,
                       (struct party){record ? record->function : 0, stack, (double)news.amount, (double)news.count}))
            return false;
    }
    return true;
}

static int compare_functions(const void *left, const void *right)
{
    const struct party *a = left, *b = right;
    return (a->function > b->function) - (a->function < b->function);
}

static int compare_groups(const void *left, const void *right)
{
    const struct group *a = left, *b = right;
    return (a->ticks < b->ticks) - (a->ticks > b->ticks);
}

static bool make_groups(struct side *side)
{
    if (!side->parties.count)
        return true;
    qsort(side->parties.items, side->parties.count, sizeof(struct party), compare_functions);
    for (size_t i = 0; i < side->parties.count; i++) {
        struct party *party = &side->parties.items[i];
        if ((!i || party->function != party[-1].function) &&
            !array_push(&side->groups, (struct group){.start = party, .next = party}))
            return false;
        struct group *group = &side->groups.items[side->groups.count - 1];
        group->end = party + 1;
        group->ticks += party->ticks;
    }
    qsort(side->groups.items, side->groups.count, sizeof(struct group), compare_groups);
    return true;
}

/* The two lists are sampled apart and count a wait at different moments. Time that the holders lack may be anyone's,
 * unless the reason is that they leave out the queue, and there is in effect one holder. */
static void fit_holders(struct side *holders, double total_ticks, bool lack_queues)
{
    if (!holders->groups.count)
        return;
    bool has_one = holders->groups.items[0].ticks > SOLE_HOLDER_SHARE * holders->ticks;
    double scale = lack_queues && has_one ? total_ticks / holders->ticks : fmin(total_ticks / holders->ticks, 1);
    for (size_t i = 0; i < holders->parties.count; i++)
        holders->parties.items[i].ticks *= scale;
    for (size_t i = 0; i < holders->groups.count; i++)
        holders->groups.items[i].ticks *= scale;
}

struct output {
    const struct go_contention *contention;
    struct sample_set *set;
    double count; /* what rounding has left over */
};

static void add_sample(struct output *output, const struct party *waiter, uint32_t holder, double ticks)
{
    const struct go_contention *contention = output->contention;
    output->count += waiter->count * ticks / waiter->ticks;
    int64_t count = llround(output->count), delay_ns = llround(ticks * contention->ns_per_tick);
    output->count -= (double)count;
    if (!count && !delay_ns)
        return;
    struct sample_key key = {.thread = contention->thread, .stack = waiter->stack, .variant = WAIT_OF_TASKS};
    if (contention->has_stacks)
        sample_set_put_attribute(output->set, &key, ATTRIBUTE_HOLDER_STACK, STACK_VALUE(holder));
    int64_t *values = sample_set_values(output->set, key);
    values[WAIT_VALUE_COUNT] += count;
    values[WAIT_VALUE_BLOCKED] += delay_ns;
    sample_set_counters(output->set)->samples++;
}

static double ticks_left(const struct group *group)
{
    return group->next->ticks - group->used_ticks;
}

static void use(struct group *group, double ticks)
{
    bool is_spent = ticks >= ticks_left(group);
    group->used_ticks = is_spent ? 0 : group->used_ticks + ticks;
    group->next += is_spent;
}

/* Going through both in step keeps each stack's own total, with no more samples than there are stacks. `holders` may
 * be NULL. Returns the time that it has paired. */
static double pair(struct output *output, struct group *waiters, struct group *holders, double wanted_ticks)
{
    double left_ticks = wanted_ticks;
    while (left_ticks > 0 && waiters->next < waiters->end && (!holders || holders->next < holders->end)) {
        double ticks = fmin(fmin(left_ticks, ticks_left(waiters)), holders ? ticks_left(holders) : left_ticks);
        add_sample(output, waiters->next, holders ? holders->next->stack : SAMPLE_EMPTY_STACK, ticks);
        use(waiters, ticks);
        if (holders)
            use(holders, ticks);
        left_ticks -= ticks;
    }
    return wanted_ticks - left_ticks;
}

static double pair_sides(struct output *output, struct side *waiters, struct side *holders)
{
    double paired_ticks = 0;
    for (size_t w = 0; w < waiters->groups.count; w++) {
        struct group *group = &waiters->groups.items[w];
        for (size_t h = 0; h < holders->groups.count; h++) {
            double certain_ticks = group->ticks + holders->groups.items[h].ticks - waiters->ticks;
            if (certain_ticks <= 0)
                break;
            paired_ticks += pair(output, group, &holders->groups.items[h], certain_ticks);
        }
        pair(output, group, NULL, group->ticks);
    }
    return holders->groups.count && waiters->groups.count ? fmax(1 - paired_ticks / waiters->ticks, 0) : 0;
}

double go_contention_add(const struct go_contention *contention, struct sample_set *set)
{
    struct side waiters = {0}, holders = {0};
    bool is_whole = add_news(&waiters, contention, contention->waiters, set) &&
                    add_news(&holders, contention, contention->holders, set);
    double unknown_ticks = contention->has_all_waiters ? 0 : holders.ticks - waiters.ticks;
    if (is_whole && unknown_ticks > 0)
        is_whole = add_party(&waiters, (struct party){0, contention->unknown_waiter, unknown_ticks,
                                                      holders.count * unknown_ticks / holders.ticks});
    is_whole = is_whole && make_groups(&waiters) && make_groups(&holders);
    fit_holders(&holders, waiters.ticks, contention->holders->variables->release < GO_FIRST_TO_COUNT_QUEUES);
    double unpaired = is_whole ? pair_sides(&(struct output){contention, set, 0}, &waiters, &holders) : -1;
    array_clear(&waiters.parties);
    array_clear(&waiters.groups);
    array_clear(&holders.parties);
    array_clear(&holders.groups);
    return unpaired;
}
