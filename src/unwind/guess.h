/* The host's step: by the rule where that holds, and otherwise by a guess that is checked. One thread at a time. */
#pragma once

#include "unwind/code.h"
#include "unwind/host_step.h"

/* Remembers the calls and the rules that it has worked out. */
struct guesser;

struct guesser *guesser_new(void);
void guesser_free(struct guesser *guesser); /* accepts NULL */

struct guessed_step {
    struct guesser *guesser;
    struct unwind_code *code;
    struct unwind_memory *memory;
    /* The result, where the given rule would not do: the one that served for this address. Else RULE_NONE. */
    struct unwind_rule learned;
};

/* As unwind_host_step. */
enum unwind_status guess_step(struct guessed_step *step, struct unwind_cursor *cursor, const struct unwind_rule *rule);
