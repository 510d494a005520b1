#include "runtime/runtime_stack.h"

static void push(struct runtime_stack *stack, struct frame frame, uint16_t walk_depth)
{
    if (stack->depth == RUNTIME_MAX_FRAMES) {
        stack->truncated = true;
        return;
    }
    stack->frames[stack->depth] = frame;
    stack->walk_depths[stack->depth++] = walk_depth;
}

void runtime_stack_keep(struct runtime_stack *stack, const struct runtime_sample *sample, size_t index)
{
    push(stack, sample->frames[index], sample->walk_depths[index]);
}

void runtime_stack_add(struct runtime_stack *stack, struct frame frame)
{
    push(stack, frame, RUNTIME_NOT_WALKED);
}

void runtime_stack_add_named(struct runtime_stack *stack, struct runtime_symbols *symbols, const struct code_line *line)
{
    struct frame frame = runtime_symbols_add(symbols, line);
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
    stack->truncated = stack->is_whole = false;
}
