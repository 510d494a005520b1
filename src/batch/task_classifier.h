/* Settles what a suspended task waits for, and whether that is work, once its frames have names. */
#pragma once

#include "batch/frame_symbols.h"
#include "model/sample_set.h"
#include "model/wait.h"

struct task_class {
    enum wait_kind wait;
    enum {
        TASK_AS_READ, /* its runtime has said */
        TASK_IDLE,
        TASK_NOT_IDLE,
    } idleness;
};

struct task_class task_classify(const struct frame_symbols *symbols, const struct sample_set *tasks,
                                const struct sample_row *row);
