/* What names add to a runtime's word on a suspended task. */
#pragma once

#include "model/wait.h"

struct task_class {
    enum wait_kind wait;
    enum {
        TASK_AS_READ, /* its runtime has said */
        TASK_IDLE,
        TASK_NOT_IDLE,
    } idleness;
};
