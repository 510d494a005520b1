/* Holds the stack pages that the kernel sent until the sample that they belong to arrives. One thread at a time. */
#pragma once

#include "base/array.h"
#include "engine/bpf/layout.h"
#include "unwind/host_step.h"

/* All zeros is empty. Pages of samples from several CPUs arrive mixed. */
struct stack_copies {
    struct unwind_memory memory;
    const struct record_head *sample;
    ARRAY_OF(struct stack_page_record *) pages;       /* oldest first */
    struct stack_page_record *kept[STACK_PAGE_SLOTS]; /* which the kernel only names when it meets them again */
};

/* Evicts the oldest page when it has too many, as happens when a sample was lost after its pages. */
void stack_copies_add(struct stack_copies *copies, const struct stack_page_record *page);

/* That sample's stack, until stack_copies_close forgets it. */
struct unwind_memory *stack_copies_open(struct stack_copies *copies, const struct record_head *sample);
void stack_copies_close(struct stack_copies *copies);

void stack_copies_clear(struct stack_copies *copies);
