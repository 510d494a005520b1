/* Lists of processes and threads, and what /proc says about one thread. */
#pragma once

#include "base/array.h"
#include "base/hash_table.h"
#include "process/proc_files.h"

typedef ARRAY_OF(uint32_t) id_list;

/* These three add to what is there, and are false, with errno set, when out of memory or descriptors. A process that
 * has ended has no threads. */
bool proc_list_processes(id_list *pids);
bool proc_list_threads(uint32_t pid, id_list *tids);
bool proc_add_descendants(struct hash_table *pids); /* a set of uint32_t */

struct thread_status {
    char name[TASK_NAME_BYTES];
    char state; /* the letter that ps shows */
    uint32_t parent_pid;
};

bool proc_read_thread_status(uint32_t pid, uint32_t tid, struct thread_status *status);

/* The scheduler's counts for the thread's whole life. That of a running thread can be a tick behind. */
struct thread_clocks {
    uint64_t cpu_ns;
    uint64_t run_delay_ns;
    uint64_t arrivals; /* on a CPU */
};

/* All 0 if the thread is gone, or the kernel does not count. */
struct thread_clocks proc_read_thread_clocks(uint32_t pid, uint32_t tid);

struct thread_switches {
    bool is_known;
    bool is_blocked;
    uint64_t voluntary, involuntary;
};

struct thread_switches proc_read_thread_switches(uint32_t pid, uint32_t tid);
/* The id that it has in its own PID namespace, or 0. */
uint32_t proc_read_own_tid(uint32_t tid);

/* Reads /proc/PID/task/TID/`name`. False, with errno set, if there is nothing. */
bool proc_read_thread_file(uint32_t pid, uint32_t tid, const char *name, char *text, size_t text_bytes);
