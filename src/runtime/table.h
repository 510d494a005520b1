/* The runtimes. Shared with BPF code. */
#pragma once

#include "runtime/walk.h"

/* One row each: X(name, BPF function before the walk, BPF function for each frame). `name##_runtime` is its
 * struct runtime_ops. The first that claims a program has it, so one that goes by anonymous code alone comes last. */
/* clang-format off */
#define RUNTIMES(X) \
    X(python, python_begin, no_step) \
    X(go, no_begin, no_step) \
    X(hotspot, no_begin, hotspot_step) \
    X(jit, no_begin, no_step) \
    /* end */
/* clang-format on */

#ifdef __bpf__
/* The headers with the rows' BPF functions. */
#include "runtime/hotspot/step.bpf.h"
#include "runtime/python/chain.bpf.h"
#endif

#define RUNTIME_ID(name, begin, step) RUNTIME_ID_##name,
enum runtime_id {
    RUNTIME_ID_NONE,
    RUNTIMES(RUNTIME_ID) RUNTIME_ID_COUNT
};
