/* What names add to a runtime's word on a suspended task. */
#pragma once

#include "model/sample_set.h"
#include "model/wait.h"

#define TASK_MOSTLY 0.75

struct task_class {
    enum wait_kind wait;
    enum {
        TASK_AS_READ, /* its runtime has said */
        TASK_IDLE,
        TASK_NOT_IDLE,
    } idleness;
};

static inline bool task_row_is_mostly(const struct sample_row *row, size_t value)
{
    return (double)row->values[value] >=
           TASK_MOSTLY * (double)(row->values[TASK_VALUE_WAITING] + row->values[TASK_VALUE_IDLE]);
}
