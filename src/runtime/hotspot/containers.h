/* Picks virtual threads at random from the containers in which the JDK keeps them. One thread at a time. */
#pragma once

#include "runtime/hotspot/heap.h"
#include "runtime/task_table.h"

#define JAVA_MAX_LARGE_CONTAINERS 16

/* What the last reading of one JVM found. All zeros before the first. */
struct java_containers {
    double thread_count;
    size_t largest_count; /* of one set */
    size_t set_count;     /* of those that were picked, and had threads */
    size_t large_count;
    size_t large_slots[JAVA_MAX_LARGE_CONTAINERS]; /* in the registry */
    bool lacks_root;                               /* threads outside executors are not kept anywhere */
};

struct java_thread_visitor {
    void (*visit)(void *context, uint64_t thread, double weight); /* 1 over the chance that the thread was picked */
    uint64_t (*signature_of)(void *context, uint64_t thread);     /* see task_census_add */
    void *context;
};

/* Of the largest set. All zeros is empty. */
struct java_set_history {
    struct task_table_history table;
    uint64_t newest_id;   /* of the threads that a census has met */
    bool is_hashed_by_id; /* as most of them were */
};

/* Visits about as many threads as the reading's quota. False if the containers are unreadable, or time is up. */
bool java_containers_sample(struct java_containers *containers, struct java_set_history *history,
                            struct java_heap *heap, struct task_reading *reading,
                            const struct java_thread_visitor *visitor);
