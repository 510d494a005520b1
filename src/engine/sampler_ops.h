/* What the engine and its tracker call on a sampler. */
#pragma once

#include <sys/types.h>

#include "engine/stream.h"
#include "model/window.h"

typedef ARRAY_OF(uint32_t) pid_list;

struct sampler;

/* Calls to these never overlap, except that open_window, sees_allocations and await_runtimes may come beside any other.
 */
struct sampler_ops {
    const char *name;
    /* Starts following these processes and their descendants, or all if `pids` is NULL. */
    int (*follow)(struct sampler *sampler, const pid_t *pids, size_t count, struct error *error);
    /* Adds every process that is followed, perhaps more than once. Also takes in those that were missed. */
    int (*list_followed)(struct sampler *sampler, pid_list *pids, struct error *error);

    int (*attach)(struct sampler *sampler, enum profile_kind kind, struct error *error);
    void (*detach)(struct sampler *sampler, enum profile_kind kind);
    int (*set_frequency)(struct sampler *sampler, uint32_t frequency_hz, struct error *error);
    void (*open_window)(struct sampler *sampler, const struct window *window);
    struct stream *(*open_stream)(struct sampler *sampler, enum profile_kind kind, struct error *error);
    bool (*sees_allocations)(struct sampler *sampler);

    /* What the tracker has seen; see struct process_observer. sampler_mapped and module_evicted may be NULL. */
    void (*sampler_mapped)(struct sampler *sampler, struct file_viewer viewer, const struct mapping_report *report,
                           struct module *module);
    void (*program_changed)(struct sampler *sampler, struct program *program);
    void (*program_ended)(struct sampler *sampler, struct program *program);
    void (*module_evicted)(struct sampler *sampler, struct module *module);
    void (*detail_changed)(struct sampler *sampler, struct program *program);
    /* The program has got its runtime, or that has new settings. May be NULL. */
    void (*runtime_changed)(struct sampler *sampler, struct program *program);
    /* Until the kernel can read the runtimes that have been found so far. Never under the tracker's lock. May be NULL.
     */
    void (*await_runtimes)(struct sampler *sampler);
    /* Adds the processes whose cgroup has changed since the last call. False if it cannot tell. May be NULL. */
    bool (*take_moved)(struct sampler *sampler, pid_list *pids);
    /* About once a second. */
    void (*tidy)(struct sampler *sampler, const program_list *programs);

    /* Ends its own threads, which use the tracker, before that is freed. May be NULL. */
    void (*stop)(struct sampler *sampler);
    void (*destroy)(struct sampler *sampler);
};

struct sampler {
    const struct sampler_ops *ops;
};
