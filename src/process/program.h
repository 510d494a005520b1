/* What one process runs between its fork or exec and its next exec or exit. Only the tracker changes it; any thread
 * may hold it and call the functions here. */
#pragma once

#include <pthread.h>

#include "model/alloc_marker.h"
#include "model/sample_set.h"
#include "model/standing_gaps.h"
#include "process/access.h"
#include "process/address_space.h"

#define PROGRAM_RUNNING UINT64_MAX
#define PROGRAM_MAX_GAPS 12

struct resource;

struct program {
    atomic_uint references;
    uint32_t pid;
    struct process_access *access; /* the only way to its memory */
    struct resource *resource;     /* what it says of itself */
    uint64_t start_ns;             /* 0 if it was there before it was followed */
    _Atomic uint64_t end_ns;
    atomic_bool exited; /* it ended with the process, not by an exec */
    _Atomic enum process_detail detail;
    atomic_uint sampler_status;      /* an enum alloc_marker_status, once the allocation collector has read it */
    atomic_bool sampler_is_unprobed; /* its copy of the allocation sampler reports to nobody */
    atomic_uint measured_heaps;      /* ALLOC_SOURCE_BIT of each runtime's heap whose allocations are seen */
    _Atomic(const struct coverage_gap *) heap_refusals[ALLOC_SOURCE_COUNT]; /* see runtime/heap_probe.h */
    atomic_bool memory_is_closed;                                           /* see memory_access.h */
    atomic_bool waits_are_hidden;                                           /* from the perf engine */
    atomic_bool is_32_bit;
    atomic_bool injection_is_refused;      /* and a standing gap says why */
    _Atomic(struct attachment *) runtimes; /* set at most once; see runtimes_of */

    pthread_mutex_t mutex; /* the tracker takes it to change these, and others to read them */
    struct process_identity *identity;
    struct module *executable;
    struct address_space space;
    uint64_t alloc_state; /* the address of the allocation sampler's state, or 0 */
    uint64_t alloc_reach; /* the same for what sampler_reach.h reads */
    struct alloc_marker_reach last_reach;
    bool knows_reach;
    struct file_key sampler_file;
    const struct coverage_gap *gaps[PROGRAM_MAX_GAPS]; /* shared copies; any thread may change these */
    size_t gap_count;
    const struct coverage_gap *generated_code_gap;
    bool has_run_generated_code;
    struct standing_gaps *heir; /* of its gaps, once it has ended */

    /* The tracker's own. */
    struct program *earlier; /* the one that had this PID before, while samples of it may still be on their way */
    uint32_t parent_pid;
    char comm[TASK_NAME_BYTES];
    char kernel_comm[TASK_NAME_BYTES];   /* uncut, so it may hold a secret; see title.h */
    char comm_in_check[TASK_NAME_BYTES]; /* what that was before the latest reading of the title began */
    char *executable_path;
    struct placement *placement;
    atomic_bool is_named;
    bool lacks_mappings;      /* they are not kept while it is not recorded */
    bool detail_is_unsure;    /* the sampler's may differ from `detail` */
    uint64_t detail_since_ns; /* a child that was born before this may have inherited another */
    uint64_t title_checked_ns;
    uint64_t title_pause_ns;
    uint64_t known_since_ns;
    uint64_t end_noticed_ns;
    uint64_t leader_exit_ns; /* when its first thread, or a later one after that, was seen to exit */
    size_t charged_bytes;
    uint8_t maps_wanted;   /* the purposes of the next reading of /proc/PID/maps, */
    uint8_t maps_underway; /* and of the one that has begun */
    bool forked;           /* it began as a copy of its parent's program */
    uint8_t name_checks;   /* since the last sweep */
    bool name_is_unchecked;
    bool has_set_title;
    bool title_is_unread; /* it was found running, so it may have set one */
    bool changed;
    bool access_is_checked;
};

struct program *program_new(uint32_t pid, uint64_t start_ns);
struct program *program_hold(struct program *program);
void program_release(struct program *program); /* accepts NULL */

/* Its handle, or NULL for a NULL program. Holds as long as the program. */
static inline struct process_access *program_access(const struct program *program)
{
    return program ? program->access : NULL;
}

/* Both give a new reference, or NULL. */
struct process_identity *program_identity(struct program *program);
struct module *program_executable(struct program *program);
uint64_t program_alloc_state(struct program *program);

/* For what belongs to the process and to none of its threads. Returns the thread's index in the set. */
uint32_t program_add_first_thread(struct program *program, struct sample_set *set);

/* Copies the mapping that held the code at that time, with a new reference to its module. */
bool program_find_code(struct program *program, uint64_t address, uint64_t time_ns, struct mapping *mapping);
/* The same for an address that a stack is not known to pass through. */
bool program_peek_code(struct program *program, uint64_t address, uint64_t time_ns, struct mapping *mapping);
/* The same for the file whose data holds the address. */
bool program_find_data(struct program *program, uint64_t address, struct mapping *mapping);

/* A standing gap: it is in the coverage of each window in which the program is alive and recorded, from the open one
 * on. Copies the texts. Adding it again changes nothing. A fork does not inherit it. Not with `mutex` held. */
void program_add_gap(struct program *program, const struct coverage_gap *gap);
/* Takes back an equal gap, from the open window too. */
void program_remove_gap(struct program *program, const struct coverage_gap *gap);
/* The gap, a constant or NULL, that the program has once a stack has passed through such code. Replaces the last. */
void program_set_generated_code_gap(struct program *program, const struct coverage_gap *gap);
/* Whether a gap of the program already says why the mapping has no symbols, so that its file's would mislead. */
bool program_explains_mapping(const struct program *program, const struct mapping *mapping);
/* For program_find_code, which holds `mutex`. */
void program_note_code_run(struct program *program, const struct mapping *mapping);
/* Adds its gaps, if it was alive in the window and is recorded. */
void program_copy_gaps(struct program *program, const struct window *window, struct coverage *coverage);
/* The program has ended, and may be forgotten before its window closes. `heir` takes its gaps, later ones too. */
void program_leave_gaps(struct program *program, struct standing_gaps *heir);
