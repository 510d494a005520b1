/* Tells multiprocessing's locks from its semaphores. Both are POSIX semaphores and are taken by one method, so only the
 * object knows, and a thread's innermost frame has it while the thread waits. One thread at a time. */
#pragma once

#include "runtime/python/chain.h"

enum python_semaphore_use {
    PYTHON_SEMAPHORE_UNKNOWN,
    PYTHON_SEMAPHORE_LOCK, /* it has one place: a Lock or an RLock */
    PYTHON_SEMAPHORE_COUNTER,
};

/* Of one program. All zeros is empty. */
struct python_semaphores {
    uint64_t searched_ns;
    struct python_semaphore {
        uint64_t address;
        uint64_t found_ns;
        enum python_semaphore_use use;
    } known[32];
};

/* The wait may be over by now, and the answer then has to come from another on the same semaphore. */
enum python_semaphore_use python_semaphore_use(struct python_semaphores *semaphores, struct runtime_walk *walk,
                                               uint64_t futex, uint64_t time_ns);
