/* Walks the frames that an unmounted virtual thread has left in the heap. One thread at a time. */
#pragma once

#include "runtime/hotspot/frames.h"
#include "runtime/hotspot/heap.h"
#include "runtime/task_stack.h"

/* The traits of rules for Java's frames. */
enum {
    JAVA_YIELDS = 1,   /* the leaf of a thread that has parked */
    JAVA_BEGINS,       /* the root */
    JAVA_READS_SOCKET, /* which is in this frame, or near it */
};

struct chunk_walker {
    struct java_heap *heap;
    struct task_places *places;
    struct runtime *runtime; /* its mutex guards `frames` */
    struct hotspot_frames *frames;
    bool sees_unloading; /* so the places are cleared whenever a class has been unloaded */
    struct runtime_walk *walk;
    struct runtime_stack *named; /* empty between calls */

    struct task_stack *stack;
    struct memory_range socket_frames; /* from the first with JAVA_READS_SOCKET to its chunk's end, or empty */
};

/* False unless the frames lead to the thread's root, or fill the stack. */
bool chunk_walker_read(struct chunk_walker *walker, uint64_t thread);
