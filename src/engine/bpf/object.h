/* The BPF programs and maps, loaded into the kernel. Immutable once loaded. */
#pragma once

#include "base/error.h"
#include "engine/bpf/layout.h"
#include "engine/config.h"

/* clang-format off */
#define BPF_PROGRAMS(X) \
    X(on_cpu_clock) X(on_page_fault) X(on_alloc_marker) X(on_switch) \
    X(on_waking) X(on_resume) X(on_schedule_return) X(on_switch_finish) X(on_thread_exit) \
    X(list_cpu_totals) X(list_all_totals) X(list_lock_totals) X(list_all_waiting) X(list_lock_waiting) X(on_fork) \
    X(on_cgroup_move) X(find_namespace) X(mark_threads) X(set_detail)
/* clang-format on */

#define BPF_PROGRAM_FIELD(name) int name;

struct loaded_object {
    struct bpf_object *object;
    struct shared_state *shared;
    /* Descriptors, which the object owns; negative for a program that was left out. */
    struct {
        BPF_PROGRAMS(BPF_PROGRAM_FIELD)
    } programs;
    int rings[PROFILE_COUNT];
    size_t ring_bytes[PROFILE_COUNT];
    int roots;
    int exits;
    int mapping_parts;
    int unwind_blocks;
    int runtimes;
    size_t max_mapping_parts;
    size_t max_unwind_blocks;
};

/* Leaves out what the configuration's profiles do not need. `loaded` is all zeros. */
int loaded_object_open(struct loaded_object *loaded, const struct engine_config *config, struct error *error);
void loaded_object_close(struct loaded_object *loaded);

/* Attaches a tracepoint or function program. Closing the descriptor detaches it. */
int loaded_object_attach(int program_fd, const char *what, struct error *error);

/* Runs an iterator over all threads, or those of one process. `take` is given what it has written so far, and
 * returns how many of those bytes it is done with. */
int loaded_object_iterate(int program_fd, uint32_t pid,
                          size_t (*take)(void *context, const uint8_t *bytes, size_t count), void *context,
                          struct error *error);
