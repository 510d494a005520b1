/* Which piece of generated code lay at an address, and when. One thread at a time. */
#pragma once

#include <stdatomic.h>

#include "base/hash_table.h"

struct jit_code {
    uint64_t start;
    uint64_t text_offset; /* symbols stay in the file */
    uint32_t size;
    uint32_t line;
    /* It was placed between these two times; a perf map has no clock, so that is between two readings. */
    uint64_t not_before_ns;
    uint64_t not_after_ns;
    uint32_t text_hash; /* tells whether the file still has that text there */
    uint16_t function_bytes;
    uint16_t file_bytes : 15;
    uint16_t is_anonymous : 1;
};

struct code_index {
    struct hash_table pages;
    atomic_size_t *shared_bytes; /* of all programs' indexes */
    size_t max_shared_bytes;
    unsigned page_shift;
};

void code_index_init(struct code_index *index, atomic_size_t *shared_bytes, size_t max_shared_bytes);
/* For an empty index whose pieces of code will be whole modules. */
void code_index_widen_pages(struct code_index *index);
void code_index_clear(struct code_index *index);

/* In order of time. False if there was no room for it; whatever it covers has lost its symbol all the same. */
bool code_index_add(struct code_index *index, const struct jit_code *code);

/* NULL where there was none, and where it was being replaced just then. */
const struct jit_code *code_index_find(const struct code_index *index, uint64_t address, uint64_t time_ns);
