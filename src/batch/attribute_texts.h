/* Turns the values of attributes into the texts of labels, once a window's frames have symbols. One thread at a time.
 */
#pragma once

#include "base/hash_table.h"
#include "batch/frame_symbols.h"
#include "model/sample_set.h"

/* Functions from the root, joined by ";". It is built from the leaf, and what does not fit is left out at the root. */
struct stack_text {
    size_t length;
    char bytes[2048]; /* the text lies at their end */
};

void stack_text_init(struct stack_text *text);
void stack_text_add_caller(struct stack_text *text, const char *function);
/* With its inlined functions. Leaves out the kernel's. */
void stack_text_add_frame(struct stack_text *text, const struct frame_symbols *symbols, struct frame frame);
const char *stack_text_string(const struct stack_text *text);

struct attribute_texts {
    const struct frame_symbols *symbols;
    struct hash_table variables;
    struct stack_text stack;
};

void attribute_texts_init(struct attribute_texts *texts, const struct frame_symbols *symbols);
void attribute_texts_clear(struct attribute_texts *texts);

/* "" for no value, for a number, and for an address that no variable has. Holds until the next call. */
const char *attribute_texts_find(struct attribute_texts *texts, const struct sample_set *set,
                                 struct attribute_value value);
