/* Tells multiprocessing's locks from its semaphores. Both are POSIX semaphores and are taken by one method, so only the
 * object knows, and a thread's innermost frame has it while the thread waits. One thread at a time. */
#pragma once

#include "model/frame.h"
#include "runtime/python/chain.h"

/* Of one program. It is a code source too, and freed with that one's last reference. */
struct python_semaphores;

struct python_semaphores *python_semaphores_new(void);
void python_semaphores_release(struct python_semaphores *semaphores); /* accepts NULL */

/* The frame that says what a wait on this futex is for. The wait may be over by now, and the answer then has to come
 * from a later one on the same semaphore; so the frame, like a native one, gets its name only when its window is
 * finished. */
struct frame python_semaphores_frame(struct python_semaphores *semaphores, struct runtime_walk *walk, uint64_t futex,
                                     uint64_t time_ns);
