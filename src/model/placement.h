/* Where a process runs: its cgroups, and the unit, container and pod that they stand for. All processes of one cgroup
 * share it. Immutable once shared; its references are thread-safe. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/array.h"

struct label {
    const char *key;
    const char *value;
};

/* Owns its texts. All zeros is empty. */
typedef ARRAY_OF(struct label) label_list;

/* Copies both as valid text; leaves out a label without a value. False when out of memory. */
bool label_list_add(label_list *list, const char *key, const char *value);
void label_list_clear(label_list *list);
/* NULL if there is no such label. */
const char *labels_find(const struct label *labels, size_t count, const char *key);

/* What a pod's annotation says of --inject. */
enum injection_wish {
    INJECTION_UNASKED,
    INJECTION_WANTED,
    INJECTION_UNWANTED,
};

struct placement {
    atomic_uint references;
    char *cgroups;         /* as /proc/PID/cgroup has them */
    char *group;           /* the container's id, or else the cgroup's path */
    char *service_name;    /* or NULL */
    label_list labels;     /* for its samples */
    label_list pod_labels; /* all of them, for selectors */
    bool is_in_pod;
    bool knows_pod; /* from the API server */
    bool opts_out;
    enum injection_wish injection_wish;
    bool awaits_names; /* it is a pod's new container, and not all is known of it yet */
    /* What replaced it while its container had no name. It is set once, and held. */
    _Atomic(struct placement *) successor;
};

struct placement *placement_hold(struct placement *placement); /* accepts NULL */
void placement_release(struct placement *placement);           /* accepts NULL */

/* With the names that have come since, which also hold for a container's first samples. Accepts NULL. */
const struct placement *placement_named(const struct placement *placement);

/* NULL if there is no such label, or no placement. */
const char *placement_label(const struct placement *placement, const char *key);
