/* Picks virtual threads at random from the containers in which the JDK keeps them. One thread at a time. */
#pragma once

#include "runtime/hotspot/heap.h"
#include "runtime/task_table.h"

#define JAVA_MAX_LARGE_CONTAINERS 16

/* What the last reading of one JVM found. All zeros before the first. */
struct java_containers {
    double thread_count;
    size_t largest_count; /* of one set */
    size_t large_count;
    size_t large_slots[JAVA_MAX_LARGE_CONTAINERS]; /* in the registry */
    bool lacks_root;                               /* threads outside executors are not kept anywhere */
};

/* `weight` is 1 over the chance that the thread was picked. */
typedef void java_thread_visitor(void *context, uint64_t thread, double weight);

/* Visits about as many threads as the reading's quota. The history is for the largest set. False if the containers are
 * unreadable, or time is up. */
bool java_containers_sample(struct java_containers *containers, struct task_table_history *history,
                            struct java_heap *heap, struct task_reading *reading, java_thread_visitor *visit,
                            void *context);
