/* One of the Go runtime's lists of profile records, followed from outside. Records are only ever added, at the head,
 * and only their counts change, so the program need not stop. One thread at a time.
 *
 * A record that is kept costs its counts and its stack, from a budget that all lists of all programs share. The others
 * cost nothing: each reading walks the whole list and adds them up as the `rest`, so no value depends on the budget. */
#pragma once

#include <stdatomic.h>

#include "runtime/go/stacks.h"
#include "runtime/go/variables.h"

/* The runtime's own numbers. */
enum go_record_kind {
    GO_RECORD_MEMORY = 1,
    GO_RECORD_BLOCK = 2, /* has the stack of a goroutine that waited */
    GO_RECORD_MUTEX = 3, /* has the stack of the unlock that others waited for */
};

struct go_budget {
    size_t max_bytes;
    atomic_size_t used_bytes;
    atomic_size_t list_count; /* those that use any */
};

/* Estimates of all events, not of the sampled ones. */
struct go_values {
    int64_t count;
    int64_t amount; /* bytes, or ticks of waiting */
    int64_t live_count;
    int64_t live_bytes;
};

/* As sampled, since the program began. */
struct go_counts {
    uint64_t count;
    union {
        uint64_t live_count;
        uint64_t ticks;
    };
};

struct go_record {
    uint64_t address;
    union {
        uint64_t block_bytes;
        uint64_t function; /* a digest of the one that called package sync */
    };
    struct go_counts counts;
    struct go_counts reported;
    uint32_t stack;
    bool is_ignored; /* a wait for something other than a mutex */
};

#define GO_WEIGHT_CLASSES 65

struct go_records {
    enum go_record_kind kind;
    const struct go_variables *variables;
    struct go_budget *budget;
    size_t charged_bytes;
    int64_t rate;           /* by which counts become estimates: bytes between samples, or events for each */
    uint64_t head_variable; /* which of the candidates it is, once known */
    uint64_t newest;        /* the address of the head at the last whole reading */
    bool is_too_long;
    bool has_unknown_layout;
    bool has_collected; /* until its first garbage collection, all that a program has allocated is in use */
    struct hash_table kept;
    struct go_stacks stacks;
    struct go_values rest;
    struct go_values rest_reported;
    size_t class_sizes[GO_WEIGHT_CLASSES]; /* how many records have a weight of so many bits */
};

void go_records_init(struct go_records *records, enum go_record_kind kind, const struct go_variables *variables,
                     struct go_budget *budget);
void go_records_clear(struct go_records *records);

/* Takes in the new records and the counts of all. False if the program cannot be read to the end of the list. */
bool go_records_read(struct go_records *records, const struct go_program *program, int64_t rate);
/* In place of the first reading, where all that has happened so far belongs to no window. */
bool go_records_skip_past(struct go_records *records, const struct go_program *program, int64_t rate);

/* What has been added since it was last reported, and what is live. A NULL record stands for the rest. */
struct go_values go_records_news(const struct go_records *records, const struct go_record *record);
void go_records_mark_reported(struct go_records *records);

/* Whether the rest has a notable part of the news, or other lists need the room. */
bool go_records_should_select(const struct go_records *records);
/* Keeps the heaviest records that fit in the list's share, in place of those it has. All must have been reported. */
void go_records_select(struct go_records *records, const struct go_program *program);
