#include "profiler/cgroup_target.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "process/cgroup_text.h"

struct cgroup_mount {
    char root[1024]; /* what part of the hierarchy is mounted */
    char point[1024];
    char type[16];
    char options[256];
};

static bool next_mount(FILE *mounts, struct cgroup_mount *mount)
{
    for (char line[4096]; fgets(line, sizeof(line), mounts);) {
        const char *tail = strstr(line, " - ");
        if (tail && sscanf(line, "%*s %*s %*s %1023s %1023s", mount->root, mount->point) == 2 &&
            sscanf(tail, " - %15s %*s %255s", mount->type, mount->options) == 2 &&
            strncmp(mount->type, "cgroup", 6) == 0)
            return true;
    }
    return false;
}

/* What follows `folder` in the path, or NULL if it does not lie there. */
static const char *below(const char *path, size_t length, const char *folder)
{
    size_t folder_length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return length >= folder_length && strncmp(path, folder, folder_length) == 0 &&
                   (length == folder_length || path[folder_length] == '/')
               ? path + folder_length
               : NULL;
}

/* `folder` is a real path. */
static bool take_folder(struct cgroup_target *target, const struct cgroup_mount *mount, const char *folder)
{
    const char *rest = below(folder, strlen(folder), mount->point);
    char members[PATH_MAX + 16];
    snprintf(members, sizeof(members), "%s/cgroup.procs", folder);
    if (!rest || access(members, F_OK) < 0)
        return false;
    snprintf(target->path, sizeof(target->path), "%s%s", strcmp(mount->root, "/") == 0 ? "" : mount->root, rest);
    snprintf(target->controllers, sizeof(target->controllers), "%s",
             strcmp(mount->type, "cgroup2") == 0 ? "" : mount->options);
    return true;
}

static bool find(struct cgroup_target *target, FILE *mounts, const char *given)
{
    struct cgroup_mount mount;
    char joined[PATH_MAX + sizeof(mount.point)];
    char folder[PATH_MAX];
    bool found = false;
    rewind(mounts);
    while (!found && next_mount(mounts, &mount)) {
        /* From within a cgroup namespace, or with only a subtree mounted, paths begin with the mount's root. */
        const char *within = below(given, strlen(given), mount.root);
        snprintf(joined, sizeof(joined), "%s/%s", mount.point, within ? within : given);
        found = realpath(target->in_any_hierarchy ? joined : given, folder) && take_folder(target, &mount, folder);
    }
    return found;
}

int cgroup_target_resolve(struct cgroup_target *target, const char *given, struct error *error)
{
    FILE *mounts = fopen("/proc/self/mountinfo", "re");
    if (!mounts)
        return error_set_errno(error, errno, "cannot list the cgroup mounts");
    target->in_any_hierarchy = false;
    bool found = find(target, mounts, given);
    target->in_any_hierarchy = !found;
    found = found || (given[0] && find(target, mounts, given));
    fclose(mounts);
    return found ? 0 : error_set(error, "no such cgroup, neither as a folder nor within a mounted hierarchy");
}

static bool is_hierarchy(const struct cgroup_target *target, const struct cgroup_line *line)
{
    if (target->in_any_hierarchy || !target->controllers[0] || !line->controllers_length)
        return target->in_any_hierarchy || (!target->controllers[0] && !line->controllers_length);
    char options[sizeof(target->controllers) + 2];
    char first[80];
    snprintf(options, sizeof(options), ",%s,", target->controllers);
    snprintf(first, sizeof(first), ",%.*s,", (int)strcspn(line->controllers, ",:"), line->controllers);
    return strstr(options, first);
}

bool cgroup_target_holds(const struct cgroup_target *target, const char *cgroups)
{
    for (struct cgroup_line line; cgroup_next_line(&cgroups, &line);) {
        if (is_hierarchy(target, &line) && below(line.path, line.path_length, target->path))
            return true;
    }
    return false;
}
