/* Reads the cgroup mounts out of a mountinfo file. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

struct cgroup_mount {
    char root[1024]; /* what part of the hierarchy is mounted */
    char point[1024];
    char type[16];
    char options[256];
};

/* False after the last. */
bool cgroup_next_mount(FILE *mounts, struct cgroup_mount *mount);

/* What follows `folder` in the path, or NULL if it does not lie there. */
const char *cgroup_path_below(const char *path, size_t length, const char *folder);
