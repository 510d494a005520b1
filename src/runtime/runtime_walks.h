/* The part that each of a program's runtimes takes in one stack. One thread at a time. */
#pragma once

#include "runtime/runtime.h"

/* All zeros is at rest. */
struct runtime_walks {
    size_t count;
    struct runtime *runtimes[RUNTIME_ID_COUNT];
    bool is_cut;
    bool is_in_generated_code;  /* set it before each step */
    struct runtime_stack stack; /* what runtime_walks_translate made */

    struct frame frames[RUNTIME_MAX_FRAMES]; /* these three are one runtime's output as the next one's input */
    uint64_t addresses[RUNTIME_MAX_FRAMES];
    uint16_t walk_depths[RUNTIME_MAX_FRAMES];
    struct runtime_walk walks[RUNTIME_ID_COUNT];
};

/* The program may be NULL. It must be held until runtime_walks_rest. */
void runtime_walks_open(struct runtime_walks *walks, struct program *program, uint32_t tid);
void runtime_walks_rest(struct runtime_walks *walks);

void runtime_walks_set_thread_pointer(struct runtime_walks *walks, uint64_t thread_pointer);
/* Adds to the words of the runtime with that id, if the program has it. `is_cut` says that some were left out. */
void runtime_walks_add_words(struct runtime_walks *walks, uint32_t id, const uint64_t *words, size_t count,
                             bool is_cut);

/* Around the steps of a walk on the host, which hold the runtimes' locks. */
void runtime_walks_begin(struct runtime_walks *walks, const struct unwind_cursor *cursor, struct unwind_memory *memory);
void runtime_walks_end(struct runtime_walks *walks);
/* Like runtime_ops.step, by the first runtime that knows the frame. */
int runtime_walks_step(struct runtime_walks *walks, size_t depth, struct unwind_cursor *cursor,
                       struct unwind_memory *memory);
/* The same once that frame has turned out to have no unwind rule. */
int runtime_walks_step_without_rule(struct runtime_walks *walks, uint64_t time_ns, struct unwind_cursor *cursor,
                                    struct unwind_memory *memory);

/* Passes the walked stack through each runtime in turn, which needs neither its `walk` nor its `walk_depths`. NULL if
 * none of them translates. The result holds until runtime_walks_rest. */
const struct runtime_stack *runtime_walks_translate(struct runtime_walks *walks, const struct runtime_sample *walked);
