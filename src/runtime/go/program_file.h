/* What the parser finds in a file with Go code. Thread-safe. */
#pragma once

#include "runtime/go/variables.h"

/* What a return address stands for. */
struct go_place {
    uint64_t address;
    uint64_t digests[3]; /* of its functions and lines: all, without the innermost, and without two; 0 if not Go code */
    uint64_t sync_caller; /* a digest of its innermost function outside package sync, or 0 */
    bool is_in_mutex;     /* its innermost function is a method of sync.Mutex or sync.RWMutex */
    bool is_in_runtime;
};

struct go_file;

/* Holds the file. NULL with errno: ENOENT without Go code, and ENOTSUP for a table that cannot be read. */
struct go_file *go_file_open(struct elf_file *file, struct go_variables *variables);
void go_file_free(struct go_file *file); /* accepts NULL */
uint64_t go_file_code_start(const struct go_file *file);

/* Fills in places whose addresses are set, and ascend. They stay empty if the file cannot be read. */
void go_file_describe(struct go_file *file, struct go_place *places, size_t count);
