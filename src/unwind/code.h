/* A program's machine code as it was at a sample's time, for the steps that have no unwind data to go by. */
#pragma once

#include "unwind/table.h"

struct code_mapping {
    uint64_t start;
    uint64_t limit;
    uint64_t bias;
    struct unwind_table *table; /* NULL for generated code; holds until the next `find` */
};

struct unwind_code {
    bool (*find)(struct unwind_code *code, uint64_t address, struct code_mapping *mapping);
    struct unwind_rule (*rule_at)(struct unwind_code *code, uint64_t address);
    /* Returns how many bytes it could read. */
    size_t (*read)(struct unwind_code *code, uint64_t address, void *bytes, size_t count);
    uint64_t program; /* tells it from other programs, also from earlier ones */
};
