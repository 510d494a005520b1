/* The names that a runtime has given the threads of one process. The kernel has only their first 15 bytes, or none of
 * them. Samples keep the kernel's name, and get the true one when their batch is written. Thread-safe. */
#pragma once

#include "model/frame.h"

#define THREAD_NAME_BYTES 64

/* What one reading found out about a thread. */
struct named_thread {
    uint32_t tid;
    uint32_t own_tid; /* in its PID namespace */
    char kernel_name[TASK_NAME_BYTES];
    char name[THREAD_NAME_BYTES]; /* "" if the kernel's will do */
};

/* The best name that is known, which is in `buffer` or in the thread. */
const char *sample_thread_name(const struct sample_thread *thread, char buffer[THREAD_NAME_BYTES]);

/* The same, padded with zeros to serve as a key. "worker-12" becomes "worker-*", but "python3" stays. */
void sample_thread_pool_name(const struct sample_thread *thread, char name[THREAD_NAME_BYTES]);

/* Whether a reading could name a thread that was seen at that time, and is affordable now. If so, the caller has to end
 * it with thread_names_end_reading, and no other begins meanwhile. */
bool thread_names_begin_reading(const struct sample_thread *thread, uint64_t seen_ns, uint64_t now_ns);
/* During a reading, for each live thread: whether it is to be asked about. */
bool thread_names_lack(struct process_identity *process, uint32_t tid, uint64_t now_ns);
void thread_names_end_reading(struct process_identity *process, const struct named_thread *threads, size_t count,
                              uint64_t cost_ns);
