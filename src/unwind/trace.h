/* Follows machine code from an address to the places where its function ends, without running it, and gives the unwind
 * rule that each of them implies for that address. It needs neither the function's start nor the stack. */
#pragma once

#include "unwind/code.h"

enum trace_exit {
    TRACE_RETURN,        /* the rule finds the return address */
    TRACE_COMPUTED_JUMP, /* the rule supposes a tail call; otherwise the frame ends further up */
};

enum trace_end {
    TRACE_STOPPED, /* by the visitor */
    TRACE_ENDLESS, /* every path loops or traps */
    TRACE_OPEN,
};

/* Returns whether it has seen enough. */
typedef bool trace_visitor(void *context, enum trace_exit exit, const struct unwind_rule *rule);

/* On arm64 it finds nothing. */
enum trace_end trace_exits(struct unwind_code *code, uint64_t pc, trace_visitor *visit, void *context);
