/*
 * A goroutine's runtime.g costs a small part of what its stack does, since neighbours are read together. So all that
 * are picked are counted by signature, and a few stacks divide each signature's count.
 *
 * Which stacks, must be decided as each goroutine is met: a moment later those with the shortest waits would have moved
 * on. The group's past decides. One whose stacks have been equal gets ever fewer, and a reading that has none for it
 * takes its last. Labels are new with each request, so a group that has them never counts as steady.
 */
#include "runtime/go/goroutine_groups.h"

#include <math.h>
#include <string.h>

#define MAX_GROUPS 2048
#define MAX_BYTES MIB /* for the groups, and as much for one reading's samples */
/* After this many equal stacks in a row, a group gets a quarter as many read. */
#define STEADY_STREAK 16
/* A goroutine that has not moved still has its stack, but it may not be the one that was read. */
#define CHANCE_FOR_UNMOVED 0.125

struct weighted_sample {
    struct goroutine_sample sample;
    uint32_t group;
    double weight;
};

void goroutine_groups_init(struct goroutine_groups *groups)
{
    *groups = (struct goroutine_groups){.table = HASH_TABLE_OF(struct goroutine_group, signature)};
}

void goroutine_groups_clear(struct goroutine_groups *groups)
{
    for (size_t i = 0; i < groups->table.count; i++)
        free(((struct goroutine_group *)hash_table_at(&groups->table, i))->last.calls);
    hash_table_clear(&groups->table);
    groups->bytes = 0;
}

/* Its claim to the stacks that a reading can afford. */
static double doubt_of(const struct goroutine_group *group)
{
    double unsteadiness = STEADY_STREAK / (STEADY_STREAK + (double)group->streak);
    return unsteadiness * unsteadiness;
}

void goroutine_groups_begin(struct goroutine_groups *groups, size_t quota)
{
    if (groups->table.count >= MAX_GROUPS || groups->bytes >= MAX_BYTES)
        goroutine_groups_clear(groups);
    double doubt = 0, most_stacks = (double)quota / 2;
    for (size_t i = 0; i < groups->table.count; i++) {
        const struct goroutine_group *group = hash_table_at(&groups->table, i);
        /* A small group cannot use all that it claims. */
        doubt += fmin(doubt_of(group), group->last_count / most_stacks);
    }
    groups->stacks_for_doubt = most_stacks / fmax(doubt, groups->table.count ? 1 : STEADY_STREAK);
}

struct goroutine_group *goroutine_groups_count(struct goroutine_groups *groups, const struct goroutine *goroutine,
                                               struct goroutine_oldness oldness, double weight)
{
    struct goroutine_group *group = hash_table_find(&groups->table, &goroutine->signature);
    if (!group) {
        bool has_room = groups->table.count < MAX_GROUPS, created = false;
        group = hash_table_insert(&groups->table, has_room ? &goroutine->signature : &(struct goroutine_signature){0},
                                  &created);
        if (!group)
            return NULL;
        groups->bytes += created ? 2 * sizeof(*group) : 0;
    }
    group->count += weight;
    group->old_count += oldness.is_old || oldness.has_old_wait ? weight : 0;
    group->old_wait_count += oldness.has_old_wait ? weight : 0;
    return group;
}

double goroutine_groups_draw(const struct goroutine_groups *groups, struct goroutine_group *group,
                             struct goroutine_oldness oldness, double weight, struct task_reading *reading)
{
    if (!group->signature.pc)
        return 0;
    if (group->stacks <= 0) {
        group->stacks = 1 + groups->stacks_for_doubt * doubt_of(group);
        group->until_next = task_reading_random(reading);
    }
    /* Evenly over its goroutines, and ever more thinly if there are more of them than the last time. */
    double chance = fmin(weight * group->stacks / fmax(group->last_count, group->count), 1);
    chance *= oldness.has_old_wait && group->streak >= STEADY_STREAK ? CHANCE_FOR_UNMOVED : 1;
    if ((group->until_next -= chance) >= 0)
        return 0;
    group->until_next += 1;
    return weight / chance;
}

static size_t bytes_of(const struct goroutine_sample *sample)
{
    return (sample->depth + sample->label_word_count) * sizeof(*sample->calls);
}

static bool has_same_calls(const struct goroutine_sample *a, const struct goroutine_sample *b)
{
    return a->depth == b->depth && memcmp(a->calls, b->calls, a->depth * sizeof(*a->calls)) == 0;
}

/* Leaves `to` as it is without memory. */
static bool copy_sample(struct goroutine_sample *to, const struct goroutine_sample *from)
{
    uint64_t *calls = realloc(to->calls, bytes_of(from));
    if (!calls)
        return false;
    *to = *from;
    to->calls = memcpy(calls, from->calls, from->depth * sizeof(*calls));
    to->label_words = calls + from->depth;
    if (from->label_word_count)
        memcpy(to->label_words, from->label_words, from->label_word_count * sizeof(*calls));
    return true;
}

void goroutine_groups_add_sample(struct goroutine_groups *groups, struct goroutine_group *group,
                                 const struct goroutine_sample *sample, double weight)
{
    struct goroutine_sample own = *sample;
    bool is_same = has_same_calls(&own, &group->last);
    if (is_same && own.socket.kind == GO_SOCKET_UNKNOWN)
        own.socket = group->last.socket;
    is_same &= goroutine_sockets_are_alike(&own.socket, &group->last.socket);
    group->streak = is_same && !group->signature.has_labels ? group->streak + 1 : 0;
    if (!is_same && groups->bytes < MAX_BYTES) {
        groups->bytes -= bytes_of(&group->last);
        struct goroutine_sample unlabelled = own;
        unlabelled.label_word_count = 0;
        copy_sample(&group->last, &unlabelled);
        groups->bytes += bytes_of(&group->last);
    }
    struct weighted_sample kept = {.group = hash_table_index(&groups->table, group), .weight = weight};
    if (groups->sample_bytes >= MAX_BYTES || !array_reserve(&groups->samples, groups->samples.count + 1) ||
        !copy_sample(&kept.sample, &own))
        return;
    groups->samples.items[groups->samples.count++] = kept;
    groups->sample_bytes += sizeof(kept) + bytes_of(&own);
    group->sampled_count += weight;
}

void goroutine_groups_end(struct goroutine_groups *groups, goroutine_share_visitor *visit, void *context)
{
    for (size_t i = 0; i < groups->samples.count; i++) {
        struct weighted_sample *kept = &groups->samples.items[i];
        const struct goroutine_group *group = hash_table_at(&groups->table, kept->group);
        if (visit)
            visit(context, group, &kept->sample, kept->weight / group->sampled_count);
        free(kept->sample.calls);
    }
    array_clear(&groups->samples);
    groups->sample_bytes = 0;
    for (size_t i = 0; i < groups->table.count; i++) {
        struct goroutine_group *group = hash_table_at(&groups->table, i);
        if (visit && group->count > 0 && group->sampled_count <= 0)
            visit(context, group, &group->last, 1);
        *group = (struct goroutine_group){group->signature, group->last, group->streak, group->count,
                                          .has_met_swap = group->has_met_swap};
    }
}
