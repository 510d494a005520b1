/* The table of functions that Go's linker puts in every program for the runtime's own use (the pclntab), as Go 1.18 and
 * later write it. Stripping keeps it. Addresses are as linked. Immutable once open; thread-safe. */
#pragma once

#include "elf/elf_file.h"

#define GO_MAX_FRAMES 64

enum go_function_flag {
    GO_FUNCTION_TOP_FRAME = 1, /* the root of a stack */
    GO_FUNCTION_WRITES_SP = 2, /* sets the stack pointer in a way that its steps do not describe */
    GO_FUNCTION_ASSEMBLY = 4,
};

struct go_function {
    uint64_t start;
    uint64_t limit;
    uint8_t flags;
    uint8_t id; /* the runtime's funcID: 0 for an ordinary function; other values change between releases */
};

/* A run of code in which the stack pointer lies `sp_delta` bytes below where it was at the function's entry. */
struct go_step {
    uint64_t start;
    uint64_t limit;
    int32_t sp_delta;
};

struct go_frame {
    const char *function;
    const char *file; /* or NULL */
    uint32_t line;
    uint32_t start_line; /* 0 before Go 1.20 */
};

struct go_table;

/* By the names of its sections alone, so it can be asked outside the parser. */
bool go_table_is_likely(const struct elf_file *file);

/* Holds the file. Gives NULL with the code ENOENT for a file without Go code, which costs no reads, and with ENOTSUP
 * for a table of another version. */
struct go_table *go_table_open(struct elf_file *file, struct error *error);
void go_table_free(struct go_table *table); /* accepts NULL */
size_t go_table_bytes(const struct go_table *table);

/* The code that the table covers. `offset` is not set. */
struct elf_range go_table_code(const struct go_table *table);

/* Visits every step of every function that overlaps [start, limit), in ascending order. C code that Go's linker placed
 * has no steps. Gives -1 on malformed data. */
typedef void go_step_visitor(void *context, const struct go_function *function, const struct go_step *step);
int go_table_visit_steps(const struct go_table *table, uint64_t start, uint64_t limit, go_step_visitor *visit,
                         void *context);

/* Finds a function such as "runtime.systemstack". Where a wrapper for the other calling convention has the same name,
 * gives the one in assembly, or else the first. Reads through the table, so callers keep the answer. */
bool go_table_find_function(const struct go_table *table, const char *name, struct go_function *function);

/* Whether any function that is not inlined has a name that matches. Reads through the table too. */
bool go_table_has_name(const struct go_table *table, bool (*matches)(const char *name));

/* Visits each of the ascending addresses, with its innermost frame first and none where the table has no line for it.
 * The frames hold during the call. */
typedef void go_frame_visitor(void *context, size_t address_index, const struct go_frame *frames, size_t count);
void go_table_describe(const struct go_table *table, const uint64_t *addresses, size_t count, go_frame_visitor *visit,
                       void *context);
