/* Settles what a suspended task waits for, once its frames have names. */
#pragma once

#include "batch/frame_symbols.h"
#include "model/sample_set.h"
#include "model/wait.h"

struct task_class {
    enum wait_kind wait;
    bool is_idle; /* whatever its runtime said */
};

struct task_class task_classify(const struct frame_symbols *symbols, const struct sample_set *tasks,
                                struct sample_key key);
