/* One of the Go runtime's lists of profile records, followed from outside. Records are only ever added, at the head,
 * and only their counts change, so the program need not stop. One thread at a time. */
#pragma once

#include "base/hash_table.h"
#include "elf/go_table.h"
#include "model/sample_set.h"

enum go_record_kind {
    GO_RECORD_MEMORY = 1,
    GO_RECORD_MUTEX = 3,
};

enum {
    GO_COUNT,
    GO_TICKS,
    GO_LIVE_COUNT,
    GO_VALUES
};

struct go_record {
    uint64_t counts_address; /* 0 for the sum of a pool */
    uint64_t block_bytes;
    uint32_t stack;             /* in the list's store */
    uint64_t values[GO_VALUES]; /* since the program began */
    uint64_t reported[GO_LIVE_COUNT];
};

struct go_program {
    uint32_t tid;
    uint64_t bias;
    struct code_source *source;
    const struct go_table *table;
};

struct go_records {
    enum go_record_kind kind;
    size_t max_bytes;
    uint64_t newest; /* the address of the head when it was last read */
    bool overflowed; /* some records are not even in a pool */
    bool has_unknown_layout;
    bool has_collected; /* until its first garbage collection, all that a program has allocated is in use */
    ARRAY_OF(struct go_record) list;
    struct sample_set *store;
    struct hash_table places;
    struct hash_table pools;
    size_t pooled_bytes;
};

void go_records_init(struct go_records *records, enum go_record_kind kind, size_t max_bytes);
void go_records_clear(struct go_records *records);

/* Takes in new records from whichever candidate heads this list, and the counts of all. False if the program cannot be
 * read; the counts then stay as they were. */
bool go_records_read(struct go_records *records, const struct go_program *program, const uint64_t *candidates,
                     size_t candidate_count);
