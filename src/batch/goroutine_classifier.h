/* task_classify for a goroutine. */
#pragma once

#include "batch/frame_symbols.h"
#include "batch/task_class.h"
#include "model/sample_set.h"

struct task_class goroutine_classify(const struct frame_symbols *symbols, const struct sample_set *tasks,
                                     const struct sample_row *row, uint64_t window_ns);
