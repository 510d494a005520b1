#include "runtime/runtime_stack.h"

void runtime_stack_add(struct runtime_stack *stack, struct frame frame)
{
    if (stack->depth < RUNTIME_MAX_FRAMES)
        stack->frames[stack->depth++] = frame;
    else
        stack->truncated = true;
}

void runtime_stack_add_named(struct runtime_stack *stack, struct runtime_names *names, const struct code_line *line)
{
    struct frame frame = runtime_names_add(names, line);
    if (!frame.source || (stack->held_count && stack->held[stack->held_count - 1] == frame.source)) {
        code_source_release(frame.source);
    } else if (stack->held_count < ARRAY_LENGTH(stack->held)) {
        stack->held[stack->held_count++] = frame.source;
    } else {
        code_source_release(frame.source);
        frame = (struct frame){NULL, MARKER_OVERFLOW};
    }
    runtime_stack_add(stack, frame);
}

void runtime_stack_clear(struct runtime_stack *stack)
{
    while (stack->held_count)
        code_source_release(stack->held[--stack->held_count]);
    stack->depth = 0;
    stack->truncated = false;
}
