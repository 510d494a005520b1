/* Reads the unmounted virtual threads of a JVM. One thread at a time, for all JVMs together. */
#pragma once

#include "runtime/hotspot/frames.h"
#include "runtime/hotspot/heap_layout.h"
#include "runtime/hotspot/unloading.h"

#define VIRTUAL_THREADS_FIRST_VERSION 21

/* What is kept of one JVM between readings. */
struct virtual_threads;

/* Both give NULL without memory. */
struct virtual_threads *virtual_threads_new(const struct hotspot_heap_layout *layout);
void virtual_threads_free(struct virtual_threads *threads); /* accepts NULL */
/* Room for one reading, to be freed with free(). */
struct virtual_workspace *virtual_workspace_new(void);

struct virtual_source {
    struct runtime *runtime; /* its mutex guards the next two */
    struct hotspot_frames *frames;
    struct hotspot_unloading *unloading;
    struct virtual_workspace *workspace;
};

/* See runtime_ops.read_tasks. */
enum task_verdict virtual_threads_read(struct virtual_threads *threads, const struct virtual_source *source,
                                       struct task_reading *reading);
