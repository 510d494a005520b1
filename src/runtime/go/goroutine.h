/* One goroutine, read from its runtime.g while the program runs on. */
#pragma once

#include "model/unwind_status.h"
#include "process/access.h"
#include "runtime/go/variables.h"

#define GOROUTINE_BYTES 368 /* as far as any release's fields are read */
#define GOROUTINE_MAX_DEPTH 512
#define GOROUTINE_RUNNABLE 256 /* in place of a reason, which is one byte */

struct goroutine_target {
    struct process_access *access;
    const struct go_variables *variables;
    uint64_t bias;
};

/* What its runtime.g says of a suspended goroutine's stack. Those with one signature nearly always have one stack. */
struct goroutine_signature {
    uint64_t entry; /* the function that it began in */
    uint64_t pc;
    uint32_t stack_bytes; /* in use */
    uint16_t reason;
    uint16_t has_labels;
};

struct goroutine {
    enum {
        GOROUTINE_INVALID, /* the bytes are no runtime.g */
        GOROUTINE_DEAD,    /* kept for reuse */
        GOROUTINE_ON_THREAD,
        GOROUTINE_SUSPENDED,
    } state;
    uint64_t id;
    uint8_t suspensions; /* a count that wraps */
    struct goroutine_signature signature;
    uint64_t stack_top;
    uint64_t frame_pointer;
    uint64_t link_register;
    uint64_t labels;
};

uint32_t goroutine_labels_offset(unsigned release);

struct goroutine goroutine_decode(unsigned release, uint64_t address, const uint8_t bytes[GOROUTINE_BYTES]);

/* Room for one stack at a time. */
struct goroutine_stack {
    uint64_t calls[GOROUTINE_MAX_DEPTH]; /* from the leaf; each lies within its instruction */
    size_t depth;
    enum unwind_status status;
    bool is_swapped;        /* which is why it could not be read */
    size_t leaf_word_count; /* those of `words` that are the innermost frames' */
    uint64_t receiver;      /* the first argument of the function that is in a select, if it has kept that */
    uint64_t labels;        /* its g.labels at that moment */
    uint64_t words[4096];
};

/* False if the goroutine is no longer suspended with this signature and this top of its stack. */
bool goroutine_read_stack(const struct goroutine_target *target, uint64_t address,
                          const struct goroutine_signature *signature, uint64_t stack_top,
                          struct goroutine_stack *stack);
