/* What is learnt, once, from the executable or library that holds a CPython interpreter. */
#pragma once

#include "runtime/code_fragments.h"
#include "runtime/python/layout.h"
#include "runtime/runtime.h"

#define PYTHON_TIMED_WAIT "pthread_cond_timedwait"

/* Of a free-threaded build. A thread that parks as it attaches itself is waiting for the world to start again. */
struct python_parking {
    struct code_fragments park;
    struct code_fragments attach;
    struct code_fragments lock; /* which yields the CPU 40 times before it parks */
};

struct python_interpreter {
    struct runtime_module module;
    const struct code_source *source;
    unsigned minor;
    struct python_layout layout;
    struct elf_range runtime;    /* _PyRuntime */
    struct elf_range timed_wait; /* pthread_cond_timedwait, if the C library is linked in */
    struct code_fragments loop;
    struct code_fragments idle_waits;      /* built-in functions that wait for work on a lock */
    struct code_fragments semaphore_waits; /* multiprocessing's, if that is built in */
    struct python_parking parking;
};

/* See runtime_ops.analyse. */
struct runtime_module *python_interpreter_analyse(struct runtime_context *context, struct module *module);
