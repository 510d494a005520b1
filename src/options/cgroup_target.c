#include "options/cgroup_target.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "process/cgroup_mounts.h"
#include "process/cgroup_text.h"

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

/* Moves `*path` past the "/.." that it begins with, and returns how many there were. */
static size_t skip_climbs(const char **path, const char *end)
{
    size_t climbs = 0;
    for (const char *rest; (rest = cgroup_path_below(*path, (size_t)(end - *path), "/..")); *path = rest)
        climbs++;
    return climbs;
}

static bool has_own_process(const char *members_path)
{
    FILE *members = fopen(members_path, "re");
    bool found = false;
    for (char line[32]; members && !found && fgets(line, sizeof(line), members);)
        found = strtol(line, NULL, 10) == getpid();
    if (members)
        fclose(members);
    return found;
}

/* The kernel shows cgroups relative to the reader's namespace, and never names the folders above its root. They are
 * found by looking for this process in each folder at that depth. */
static bool find_namespace_root(struct cgroup_target *target, const char *mount_point, size_t depth)
{
    char cgroups[8192];
    struct cgroup_line own = {0};
    bool has_line = false;
    const char *text = file_read_text(AT_FDCWD, "/proc/self/cgroup", cgroups, sizeof(cgroups)) > 0 ? cgroups : "";
    while (!has_line && cgroup_next_line(&text, &own))
        has_line = is_hierarchy(target, &own);

    char pattern[PATH_MAX];
    size_t length = (size_t)snprintf(pattern, sizeof(pattern), "%s", mount_point);
    for (; depth && length + sizeof("/*") < sizeof(pattern); depth--)
        length += (size_t)snprintf(pattern + length, sizeof(pattern) - length, "/*");
    glob_t folders = {0};
    size_t count = has_line && glob(pattern, GLOB_ONLYDIR | GLOB_NOSORT, NULL, &folders) == 0 ? folders.gl_pathc : 0;
    for (size_t i = 0; i < count && !target->namespace_root[0]; i++) {
        char members[PATH_MAX];
        snprintf(members, sizeof(members), "%s%.*s/cgroup.procs", folders.gl_pathv[i], (int)own.path_length, own.path);
        if (has_own_process(members))
            snprintf(target->namespace_root, sizeof(target->namespace_root), "%s",
                     folders.gl_pathv[i] + strlen(mount_point));
    }
    globfree(&folders);
    return target->namespace_root[0];
}

/* `folder` is a real path. */
static bool take_folder(struct cgroup_target *target, const struct cgroup_mount *mount, const char *folder)
{
    const char *rest = cgroup_path_below(folder, strlen(folder), mount->point);
    char members[PATH_MAX + 16];
    snprintf(members, sizeof(members), "%s/cgroup.procs", folder);
    if (!rest || access(members, F_OK) < 0)
        return false;
    snprintf(target->controllers, sizeof(target->controllers), "%s",
             strcmp(mount->type, "cgroup2") == 0 ? "" : mount->options);
    const char *root = mount->root;
    size_t climbs = skip_climbs(&root, root + strlen(root));
    bool is_above = climbs && !root[0];
    snprintf(target->path, sizeof(target->path), "%s%s", is_above || strcmp(mount->root, "/") == 0 ? "" : mount->root,
             rest);
    target->namespace_root[0] = '\0';
    target->in_any_hierarchy &= !is_above;
    return !is_above || find_namespace_root(target, mount->point, climbs);
}

static bool find(struct cgroup_target *target, FILE *mounts, const char *given, bool is_within)
{
    struct cgroup_mount mount;
    char joined[PATH_MAX + sizeof(mount.point)];
    char folder[PATH_MAX];
    bool found = false;
    rewind(mounts);
    while (!found && cgroup_next_mount(mounts, &mount)) {
        /* From within a cgroup namespace, or with only a subtree mounted, paths begin with the mount's root. */
        const char *within = cgroup_path_below(given, strlen(given), mount.root);
        snprintf(joined, sizeof(joined), "%s/%s", mount.point, within ? within : given);
        target->in_any_hierarchy = is_within;
        found = realpath(is_within ? joined : given, folder) && take_folder(target, &mount, folder);
    }
    return found;
}

int cgroup_target_resolve(struct cgroup_target *target, const char *given, struct error *error)
{
    FILE *mounts = fopen("/proc/self/mountinfo", "re");
    if (!mounts)
        return error_set_errno(error, errno, "cannot list the cgroup mounts");
    bool found = find(target, mounts, given, false) || (given[0] && find(target, mounts, given, true));
    fclose(mounts);
    return found ? 0 : error_set(error, "no such cgroup, neither as a folder nor within a mounted hierarchy");
}

static bool holds_path(const struct cgroup_target *target, const char *path, const char *end)
{
    if (!target->namespace_root[0])
        return cgroup_path_below(path, (size_t)(end - path), target->path);
    const char *root = target->namespace_root, *root_end = root + strlen(root);
    for (size_t climbs = skip_climbs(&path, end); climbs && root_end; climbs--)
        root_end = memrchr(root, '/', (size_t)(root_end - root));
    if (!root_end)
        return false;
    char whole[2 * PATH_MAX];
    snprintf(whole, sizeof(whole), "%.*s%.*s", (int)(root_end - root), root, (int)(end - path), path);
    return cgroup_path_below(whole, strlen(whole), target->path);
}

bool cgroup_target_holds(const struct cgroup_target *target, const char *cgroups)
{
    for (struct cgroup_line line; cgroup_next_line(&cgroups, &line);) {
        if (is_hierarchy(target, &line) && holds_path(target, line.path, line.path + line.path_length))
            return true;
    }
    return false;
}
