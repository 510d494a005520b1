/* Settles what a suspended task waits for, and whether that is work, once its frames have names. */
#pragma once

#include "batch/frame_symbols.h"
#include "batch/task_class.h"
#include "model/sample_set.h"

struct task_class task_classify(const struct frame_symbols *symbols, const struct sample_set *tasks,
                                const struct sample_row *row, uint64_t window_ns);
