/* One collector's stacks and values for one window, still without symbols. One thread uses it at a time.
 *
 * Adding never fails and never loses a value: past the set's limit, or out of memory, new stacks become [overflow],
 * new attributes are left out, and at last new threads become SAMPLE_NO_THREAD. Stacks form a tree of whole frames, so
 * none can pass for another. */
#pragma once

#include "base/array.h"
#include "model/attribute.h"
#include "model/counters.h"
#include "model/coverage.h"
#include "model/frame.h"
#include "model/process_memory.h"
#include "model/profile_kind.h"
#include "model/sample_context.h"
#include "model/sample_key.h"

#define SAMPLE_NO_THREAD 0
#define SAMPLE_NO_FRAME 0
#define SAMPLE_EMPTY_STACK 0
#define SAMPLE_MAX_STACKS (1 + ATTRIBUTE_COUNT)

struct stack_node {
    uint32_t caller; /* a stack */
    uint32_t frame;
};

/* A number, a text or a stack, as the attribute's row says. */
struct attribute_value {
    enum {
        VALUE_NONE,
        VALUE_NUMBER,
        VALUE_TEXT,
        VALUE_VARIABLE, /* a text that is looked up with the frames' names: that of the variable at an address */
        VALUE_STACK,
    } form;
    int64_t number;
    const char *text;
    struct frame variable;
    uint32_t stack; /* in the same set */
};

#define NUMBER_VALUE(value) ((struct attribute_value){VALUE_NUMBER, .number = (value)})
#define TEXT_VALUE(value) ((struct attribute_value){VALUE_TEXT, .text = (value)})
#define VARIABLE_VALUE(value) ((struct attribute_value){VALUE_VARIABLE, .variable = (value)})
#define STACK_VALUE(value) ((struct attribute_value){VALUE_STACK, .stack = (value)})

/* A single event that is worth listing beside the totals. */
struct incident {
    enum {
        INCIDENT_WAIT,
        INCIDENT_PAUSE, /* a wait for a garbage collector */
        INCIDENT_RUN,
        INCIDENT_DEADLOCK
    } type;
    struct sample_key key;
    bool ongoing;
    bool timed_out;
    uint64_t start_ns;
    uint64_t length_ns;
    uint64_t cpu_ns;     /* in a run */
    uint32_t cycle;      /* equal for the threads of one deadlock, which are listed together */
    uint32_t holder_tid; /* in a deadlock */
};

typedef ARRAY_OF(struct incident) incident_list;

/* Both wait collectors keep these values; the lock and off-CPU profiles are made from them. */
enum {
    WAIT_VALUE_COUNT,
    WAIT_VALUE_BLOCKED,
    WAIT_VALUE_RUNNABLE,
    WAIT_VALUES
};

/* Those of a set of tasks, whose variant is an enum wait_kind. */
enum {
    TASK_VALUE_WAITING,
    TASK_VALUE_IDLE,
    /* Parts of the sum of those two; see struct suspended_task. */
    TASK_VALUE_OLD_TASK,
    TASK_VALUE_OLD_WAIT,
    TASK_VALUES
};

/* Fewer than the allocation profile has: a row of page faults keeps them in the places of objects and bytes. */
#define SAMPLE_ROW_VALUES 4

struct sample_row {
    struct sample_key key;
    int64_t values[SAMPLE_ROW_VALUES];
};

static inline bool sample_row_is_empty(const struct sample_row *row)
{
    int64_t any = 0;
    for (size_t i = 0; i < SAMPLE_ROW_VALUES; i++)
        any |= row->values[i];
    return !any;
}

struct sample_set;
struct timeline;

struct sample_set *sample_set_new(size_t max_bytes);
struct sample_set *sample_set_copy(const struct sample_set *set);
void sample_set_free(struct sample_set *set); /* accepts NULL */
size_t sample_set_bytes(const struct sample_set *set);
struct collector_counters *sample_set_counters(struct sample_set *set);
struct coverage *sample_set_coverage(struct sample_set *set);   /* for the gaps that its collector found */
incident_list *sample_set_incidents(struct sample_set *set);    /* its adders keep it short */
process_memory_list *sample_set_memory(struct sample_set *set); /* the same; a copy leaves it out */
struct timeline *sample_set_timeline(struct sample_set *set);
bool sample_set_is_roomy(const struct sample_set *set); /* enough for stacks that have no value */

void sample_set_allow(struct sample_set *set, size_t more_bytes);

/* The off-CPU set carries its window's suspended tasks in a set of their own, since their time is no thread's. It takes
 * that set, and leaves it out of a copy. The second gives NULL without one, and accepts NULL. */
void sample_set_put_tasks(struct sample_set *set, struct sample_set *tasks);
struct sample_set *sample_set_tasks(const struct sample_set *set);

/* These return indexes. The set takes its own references. */
uint32_t sample_set_add_thread(struct sample_set *set, const struct sample_thread *thread);
uint32_t sample_set_add_frame(struct sample_set *set, struct frame frame);
uint32_t sample_set_add_stack(struct sample_set *set, struct stack stack);
/* The same, but the last part of the room is not for a process that has taken more than half of the rest. */
uint32_t sample_set_add_stack_of(struct sample_set *set, uint32_t pid, struct stack stack);
uint32_t sample_set_add_marker(struct sample_set *set, enum marker marker); /* a stack of that one frame */

/* Gives the key an attribute, in place of the value that it had. The set copies the value. An empty one, such as 0, ""
 * or an address without a source, changes nothing. */
void sample_set_put_attribute(struct sample_set *set, struct sample_key *key, enum attribute attribute,
                              struct attribute_value value);
/* All zeros if the key lacks it. A text holds until the next addition. */
struct attribute_value sample_set_attribute(const struct sample_set *set, struct sample_key key,
                                            enum attribute attribute);

/* For a key that has its thread and stack, and no context yet. Contexts never take the room of stacks: when their own
 * is full, the key loses its ids or its labels too, and `contexts_dropped` counts that. Those that are `is_slow` go
 * last. */
void sample_set_put_context(struct sample_set *set, struct sample_key *key, struct sample_context context,
                            bool is_slow);
/* The texts hold until the next addition of other ones. */
struct sample_context sample_set_context(const struct sample_set *set, struct sample_key key);
/* For a key that is to stand for other time than its own sample's: what that was for is not known. */
struct sample_key sample_set_without_context(const struct sample_set *set, struct sample_key key);
/* The same for like requests' time, so it keeps the program's labels. */
struct sample_key sample_set_without_ids(const struct sample_set *set, struct sample_key key);
/* What contexts have taken, with an entry for each of their keys in a table of the caller's. */
size_t sample_set_context_bytes(const struct sample_set *set);

/* The key in `set` for what `key` means in `source`. */
struct sample_key sample_set_import(struct sample_set *set, const struct sample_set *source, struct sample_key key);

/* Fills `stacks` with the key's own and those of its attributes, and returns how many. */
size_t sample_set_stacks_of(const struct sample_set *set, struct sample_key key, uint32_t stacks[SAMPLE_MAX_STACKS]);

/* The row's values to add to; the pointer holds until the next addition. */
int64_t *sample_set_values(struct sample_set *set, struct sample_key key);

size_t sample_set_row_count(const struct sample_set *set);
size_t sample_set_frame_count(const struct sample_set *set);
size_t sample_set_thread_count(const struct sample_set *set);
struct sample_row *sample_set_row(const struct sample_set *set, size_t index);
const struct sample_thread *sample_set_thread(const struct sample_set *set, uint32_t thread);
struct frame sample_set_frame(const struct sample_set *set, uint32_t frame);
struct stack_node sample_set_node(const struct sample_set *set, uint32_t stack);

/* Whether both are pauses of one process, at one time. */
bool incident_is_same_pause(const struct sample_set *set, const struct incident *incident,
                            const struct sample_set *other_set, const struct incident *other);
