/* Copies the running goroutine's labels in the kernel, while they are what the sample saw. */
#pragma once

#include "runtime/go/label_copy.h"

static long go_label_loop(uint32_t index UNUSED, struct runtime_walk **walk)
{
    return go_labels_step(*walk) ? 0 : 1;
}

__noinline int go_begin(struct runtime_walk *walk)
{
    struct runtime_walk *context = walk;
    if (walk && go_labels_open(walk, go_labels_find(walk, walk->task_register)))
        bpf_loop(GO_MAX_LABEL_STEPS, go_label_loop, &context, 0);
    return 0;
}

#define RUNTIME_BEGIN go_begin
