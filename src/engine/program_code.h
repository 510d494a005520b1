/* A program's machine code, read from its files where it has them and otherwise from its memory. Looking at an address
 * does not count as a stack passing through it. One thread at a time. */
#pragma once

#include "process/program.h"
#include "unwind/code.h"
#include "unwind/rule_cache.h"

#define CODE_PAGE_BYTES 1024

/* All zeros is closed. */
struct program_code {
    struct unwind_code code;
    struct program *program;
    uint64_t time_ns;
    struct rule_cache *rules;
    struct mapping mappings[8]; /* each holds its module */
    size_t found_count;
    uint64_t page_addresses[4];
    uint8_t pages[4][CODE_PAGE_BYTES];
};

/* Borrows the program, which may be NULL. */
void program_code_open(struct program_code *code, struct program *program, uint64_t time_ns, struct rule_cache *rules);
void program_code_close(struct program_code *code);
