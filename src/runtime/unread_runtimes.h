/* The well-known interpreters and JIT compilers whose frames Quartet cannot read, or only from a perf map. */
#pragma once

#include "model/coverage.h"
#include "process/module.h"

struct unread_runtime {
    const char *name;
    const char *export;    /* a function that only the runtime's own file defines */
    const char *file_word; /* if not NULL, the file's name has this too */
    bool has_jit;          /* its stacks can lie in generated code alone */
    bool has_perf_map;     /* that closes the gap */
    struct coverage_gap gap;
};

/* NULL unless the file holds one. */
const struct unread_runtime *unread_runtime_find(const struct module *module);
