/* Picks, on a holder's stack, the function that held the lock: the one whose code takes a lock, if there is just one.
 * One thread at a time. */
#pragma once

#include "batch/attribute_texts.h"
#include "batch/own_functions.h"
#include "batch/wait_classifier.h"

struct holder_names {
    struct wait_classifier *classifier;
    struct hash_table frames;
    struct hash_table departures;
};

void holder_names_init(struct holder_names *holders, struct wait_classifier *classifier);
void holder_names_clear(struct holder_names *holders);

/* Makes finding the set's holders cheaper. */
void holder_names_prepare(struct holder_names *holders, const struct sample_set *set);

struct holder_name {
    char function[256];
    struct stack_text stack; /* with the function, even if it ended by jumping to the unlock and has no frame */
};

void holder_names_find(struct holder_names *holders, const struct sample_set *set, uint32_t stack,
                       struct holder_name *name);
/* For a stack that a runtime took at the unlock: sets the function to the innermost one that is the user's own. */
void holder_names_find_unlocker(const struct holder_names *holders, const struct sample_set *set, uint32_t stack,
                                struct holder_name *name);
/* For a stack that was taken as its thread woke a waiter. `own` is its own function, which is the holder unless it
 * called one that ended by jumping to the unlock. */
void holder_names_find_releaser(struct holder_names *holders, const struct sample_set *set, uint32_t stack,
                                struct own_function own, struct holder_name *name);
