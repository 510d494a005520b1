/* A cgroup that the user has named, and those below it. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/error.h"

struct cgroup_target {
    bool in_any_hierarchy;
    char controllers[256]; /* a v1 mount's options, or "" for v2 */
    char path[PATH_MAX];   /* as /proc/PID/cgroup shows it, without a slash at the end */
    /* Where the mount lies above Quartet's cgroup namespace, that namespace's root; both then start at the mount. */
    char namespace_root[PATH_MAX];
};

/* From a path in the file system, or within any hierarchy. Fails if there is no such cgroup. */
int cgroup_target_resolve(struct cgroup_target *target, const char *given, struct error *error);

/* `cgroups` is the text of /proc/PID/cgroup. */
bool cgroup_target_holds(const struct cgroup_target *target, const char *cgroups);
