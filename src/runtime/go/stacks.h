/* The stacks of one list of Go's records, as a tree. One thread at a time. */
#pragma once

#include "base/hash_table.h"
#include "model/sample_set.h"
#include "process/access.h"
#include "runtime/go/program_file.h"

#define GO_MAX_DEPTH 1200
#define GO_NO_STACK 0

struct go_program {
    uint32_t tid;
    uint64_t bias;
    struct code_source *source;
    struct go_file *table; /* only for adding */
    uint64_t code_start;
    struct process_access *access;
};

struct go_stacks {
    struct hash_table nodes;
    struct hash_table places; /* a cache, for the length of one reading */
};

void go_stacks_init(struct go_stacks *stacks);
void go_stacks_clear(struct go_stacks *stacks); /* it stays usable */
void go_stacks_end_reading(struct go_stacks *stacks);

struct go_place go_stacks_place(struct go_stacks *stacks, const struct go_program *program, uint64_t return_address);

/* `returns` is as in a record: from the leaf, and at most GO_MAX_DEPTH. GO_NO_STACK if none of it is Go code. */
uint32_t go_stacks_add(struct go_stacks *stacks, const struct go_program *program, const uint64_t *returns,
                       size_t depth);

/* The same stack in a sample set. */
uint32_t go_stacks_export(const struct go_stacks *stacks, const struct go_program *program, uint32_t stack,
                          struct sample_set *set);
