/* Steps through Erlang's frames in the kernel, since no copy of a thread's stack has them. */
#pragma once

#include "runtime/erlang/step.h"

#define RUNTIME_STEP(walk, cursor) erlang_step_frame(walk, cursor, NULL)
#define RUNTIME_STEPS_IN_GENERATED_CODE
