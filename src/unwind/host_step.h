/* The step function, on the host. */
#pragma once

#include <stdbool.h>

#include "model/unwind_status.h"
#include "unwind/cursor.h"
#include "unwind/rule.h"

/* A target's memory, or a copy of its stack. */
struct unwind_memory {
    bool (*read)(struct unwind_memory *memory, uint64_t address, uint64_t *word);
    bool live; /* no copy: the thread is still where its cursor says, so all of its memory fits the stack */
};

enum unwind_status unwind_host_step(struct unwind_cursor *cursor, const struct unwind_rule *rule,
                                    struct unwind_memory *memory);
