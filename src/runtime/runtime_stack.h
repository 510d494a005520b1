/* A user stack on its way through a runtime. One thread at a time. */
#pragma once

#include "model/frame.h"
#include "runtime/runtime_names.h"
#include "runtime/walk.h"

#define RUNTIME_MAX_FRAMES 1024

/* The stack as it was walked. */
struct runtime_sample {
    struct program *program;
    uint64_t time_ns;
    struct runtime_walk *walk;  /* its words and thread */
    const uint64_t *addresses;  /* as unwind_cursor_address gives them, from the leaf */
    const struct frame *frames; /* the native frame for each */
    size_t depth;
    uint64_t futex; /* that a wait was on, or 0 */
    bool complete;  /* the walk reached the root */
    bool waiting;   /* it is the stack of a wait */
};

/* The stack as it is shown. All zeros is empty. */
struct runtime_stack {
    struct frame frames[RUNTIME_MAX_FRAMES];
    size_t depth;
    bool truncated; /* a runtime sets it too, when its words ran out before the root */
    /* Names can move to a new source in the middle of a stack. */
    struct code_source *held[4];
    size_t held_count;
};

/* The frame's source must live as long as the program. */
void runtime_stack_add(struct runtime_stack *stack, struct frame frame);
/* Copies the line's text, which need not be valid UTF-8. */
void runtime_stack_add_named(struct runtime_stack *stack, struct runtime_names *names, const struct code_line *line);
void runtime_stack_clear(struct runtime_stack *stack);
