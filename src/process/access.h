/* A counted handle to one program's memory and files. It holds no descriptor and nothing of the profiler's, so it may
 * outlive both the process and the tracker. It never stops or changes the target. Thread-safe, and takes no lock.
 *
 * A call that fails leaves the cause in errno: ESRCH once the program has ended or another process has its PID, EPERM
 * if reading is forbidden, EFAULT for a bad address, and ETIMEDOUT for memory that does not answer. All but `hold`
 * accept a NULL handle, as that of a program that has ended. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct process_access;

/* For the process that has the PID now. NULL without memory. */
struct process_access *process_access_new(uint32_t pid);
struct process_access *process_access_hold(struct process_access *access);
void process_access_release(struct process_access *access);
/* The program has exited, or replaced itself by an exec. */
void process_access_end(struct process_access *access);
/* The kernel has listed a thread of this program, at this monotonic time or later. Reads just after it cost less. */
void process_access_note_listed(struct process_access *access, uint64_t time_ns);

/* False unless all of it could be read. Waits for half a second at most. */
bool process_access_read(struct process_access *access, uint64_t address, void *bytes, size_t count);

#define PROCESS_ACCESS_MAX_RANGES 4

struct memory_range {
    uint64_t address;
    size_t bytes;
};

/* The same for several ranges, one after the other into `bytes`. They are all from one side of any exec. */
bool process_access_read_ranges(struct process_access *access, const struct memory_range *ranges, size_t range_count,
                                void *bytes);
/* The same, but it brings no page in: it fails with ENODATA for one that is in swap, and EFAULT for any other. */
bool process_access_read_if_resident(struct process_access *access, const struct memory_range *ranges,
                                     size_t range_count, void *bytes);
/* For a thread that reads what the target itself may not have used for days. From now on all of the calling thread's
 * reads fail with ENODATA for a page that is in swap, and after the monotonic deadline with ETIMEDOUT for any other
 * that is not resident. */
void process_access_limit_faults(uint64_t deadline_ns);
/* Reads only as far as takes no wait, and returns how far that is. */
size_t process_access_read_resident(struct process_access *access, uint64_t address, void *bytes, size_t count);
/* Whether Quartet lacks the right to read its memory. */
bool process_access_is_forbidden(struct process_access *access);
/* The monotonic time at which a call last failed with ETIMEDOUT, or 0. */
uint64_t process_access_stalled_ns(struct process_access *access);

/* As file_read_text, with the deadline of a read, for a file of /proc/PID that shows memory, such as "cmdline". */
ssize_t process_access_read_text(struct process_access *access, const char *name, char *text, size_t text_bytes);
/* An O_PATH descriptor of its root, for elf/safe_open.h; or -1. */
int process_access_open_root(struct process_access *access);
