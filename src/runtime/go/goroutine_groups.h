/* A program's suspended goroutines in groups of one signature, each with a few of its stacks. One thread at a time. */
#pragma once

#include "base/hash_table.h"
#include "runtime/go/goroutine_ages.h"
#include "runtime/go/goroutine_socket.h"
#include "runtime/task_reading.h"

struct goroutine_sample {
    uint64_t *calls; /* as in struct goroutine_stack */
    uint32_t depth;  /* 0 if none has been read */
    enum unwind_status status;
    struct goroutine_socket socket;
    uint64_t *label_words; /* as in label_copy.h; a group's last has none, since its request may be over */
    uint32_t label_word_count;
};

/* Its counts are sums of weights, and so stand for the whole program. */
struct goroutine_group {
    struct goroutine_signature signature; /* all zeros for those whose signatures found no room */
    struct goroutine_sample last;
    uint32_t streak; /* of samples that were equal to it */
    double last_count;
    bool has_met_swap; /* in place of a stack */

    /* Of this reading. */
    double count;
    double old_count;
    double old_wait_count; /* a part of that */
    double sampled_count;  /* what its samples stand for */
    double stacks;         /* how many to read */
    double until_next;
};

struct goroutine_groups {
    struct hash_table table;
    size_t bytes;
    double stacks_for_doubt;
    ARRAY_OF(struct weighted_sample) samples; /* of this reading */
    size_t sample_bytes;
};

void goroutine_groups_init(struct goroutine_groups *groups);
void goroutine_groups_clear(struct goroutine_groups *groups); /* it stays usable */

/* Before each reading. */
void goroutine_groups_begin(struct goroutine_groups *groups, size_t quota);

/* Counts a goroutine that has just been read. The result holds until the next call; NULL without memory. */
struct goroutine_group *goroutine_groups_count(struct goroutine_groups *groups, const struct goroutine *goroutine,
                                               struct goroutine_oldness oldness, double weight);
/* How many goroutines the stack of the one just counted is to stand for, or 0 if it is not to be read. */
double goroutine_groups_draw(const struct goroutine_groups *groups, struct goroutine_group *group,
                             struct goroutine_oldness oldness, double weight, struct task_reading *reading);
/* Copies the sample. Without memory it is left out, and the group's others stand for it. */
void goroutine_groups_add_sample(struct goroutine_groups *groups, struct goroutine_group *group,
                                 const struct goroutine_sample *sample, double weight);

/* Ends the reading, and divides each group among its samples. `visit` may be NULL. */
typedef void goroutine_share_visitor(void *context, const struct goroutine_group *group,
                                     const struct goroutine_sample *sample, double share);
void goroutine_groups_end(struct goroutine_groups *groups, goroutine_share_visitor *visit, void *context);
