#include "process/cpu_quota.h"

#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/file.h"
#include "base/macros.h"
#include "base/stall_guard.h"
#include "process/cgroup_mounts.h"
#include "process/cgroup_text.h"
#include "process/proc_files.h"

#define PATIENCE_NS (500 * NS_PER_MS)
/* No device or process. One for all, so that stalling targets hold up a batch only once. */
#define SERVER (UINT64_C(1) << 63)

static bool lists_cpu(const char *list, size_t length)
{
    char padded[300];
    snprintf(padded, sizeof(padded), ",%.*s,", (int)length, list);
    return strstr(padded, ",cpu,");
}

/* A controller that a v1 hierarchy has is not in v2. */
static bool find_cpu_line(const char *cgroups, struct cgroup_line *found)
{
    found->path = NULL;
    for (struct cgroup_line line; cgroup_next_line(&cgroups, &line);) {
        if (lists_cpu(line.controllers, line.controllers_length) || (!line.controllers_length && !found->path))
            *found = line;
    }
    return found->path;
}

static int open_within(int folder, const char *path, uint64_t flags, uint64_t resolve)
{
    struct open_how how = {.flags = flags | O_CLOEXEC, .resolve = resolve};
    return (int)syscall(SYS_openat2, folder, path, &how, sizeof(how));
}

/* The number after `key`. 0 for none, and for "max" and -1, which mean no limit. */
static uint64_t read_number(int folder, const char *name, const char *key)
{
    char text[1024] = "";
    int fd = open_within(folder, name, O_RDONLY, RESOLVE_NO_XDEV); /* nothing that is mounted over it */
    const char *field = fd >= 0 && read(fd, text, sizeof(text) - 1) > 0 ? strstr(text, key) : NULL;
    file_close(&fd);
    long long number = field ? strtoll(field + strlen(key), NULL, 10) : 0;
    return (uint64_t)MAX(number, 0);
}

static void add_folder(struct cpu_quotas *quotas, int folder, const char *cgroup, size_t length)
{
    uint64_t quota_us = read_number(folder, "cpu.max", "") ?: read_number(folder, "cpu.cfs_quota_us", "");
    if (!quota_us || quotas->count == MAX_CPU_QUOTAS || !read_number(folder, "cpu.stat", "nr_throttled "))
        return;
    uint64_t period_us = read_number(folder, "cpu.max", " ") ?: read_number(folder, "cpu.cfs_period_us", "");
    struct cpu_quota *quota = &quotas->items[quotas->count];
    *quota = (struct cpu_quota){.quota_ns = quota_us * NS_PER_US, .period_ns = period_us * NS_PER_US};
    snprintf(quota->cgroup, sizeof(quota->cgroup), "%.*s", (int)MAX(length, 1), cgroup);
    quotas->count += period_us != 0;
}

/* False if the cgroup is not there. */
static bool read_in_mount(struct cpu_quotas *quotas, const struct cgroup_line *line, const struct cgroup_mount *mount)
{
    bool is_hierarchy = line->controllers_length ? lists_cpu(mount->options, strlen(mount->options))
                                                 : strcmp(mount->type, "cgroup2") == 0;
    const char *rest = is_hierarchy ? cgroup_path_below(line->path, line->path_length, mount->root) : NULL;
    const char *end = line->path + line->path_length;
    if (!rest || cgroup_path_below(rest, (size_t)(end - rest), "/.."))
        return false;
    end -= end == rest + 1; /* the root is "/" */
    for (bool is_own = true;; is_own = false) {
        char path[PATH_MAX];
        snprintf(path, sizeof(path), "%s%.*s", mount->point, (int)(end - rest), rest);
        int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (folder < 0)
            return !is_own;
        add_folder(quotas, folder, line->path, (size_t)(end - line->path));
        file_close(&folder);
        if (!(end = memrchr(rest, '/', (size_t)(end - rest))))
            return true;
    }
}

static bool is_kernels(int folder)
{
    struct statfs system;
    return fstatfs(folder, &system) == 0 &&
           (system.f_type == CGROUP_SUPER_MAGIC || system.f_type == CGROUP2_SUPER_MAGIC);
}

struct inside_reading {
    struct guarded_call call;
    uint32_t pid;
    char cgroup[CPU_QUOTA_PATH_BYTES];
    struct cpu_quotas quotas;
};

/* The target decides what is mounted there, so any of this may stall. */
static void read_inside(struct guarded_call *call)
{
    static const char *const paths[] = {"sys/fs/cgroup/cpu", "sys/fs/cgroup"};
    struct inside_reading *reading = (struct inside_reading *)call;
    int root = proc_open_root(proc_live_thread(reading->pid));
    for (size_t i = 0; root >= 0 && i < ARRAY_LENGTH(paths) && !reading->quotas.count; i++) {
        int folder = open_within(root, paths[i], O_PATH | O_DIRECTORY, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
        if (folder >= 0 && is_kernels(folder))
            add_folder(&reading->quotas, folder, reading->cgroup, strlen(reading->cgroup));
        file_close(&folder);
    }
    file_close(&root);
}

void cpu_quotas_read(struct cpu_quotas *quotas, uint32_t pid, const char *cgroups, FILE *mounts)
{
    quotas->count = 0;
    struct cgroup_line line;
    if (!find_cpu_line(cgroups, &line))
        return;
    rewind(mounts);
    for (struct cgroup_mount mount; cgroup_next_mount(mounts, &mount);) {
        if (read_in_mount(quotas, &line, &mount))
            return;
    }
    struct inside_reading *reading = malloc(sizeof(*reading));
    if (!reading)
        return;
    *reading = (struct inside_reading){{.run = read_inside, .server = SERVER, .patience_ns = PATIENCE_NS}, .pid = pid};
    snprintf(reading->cgroup, sizeof(reading->cgroup), "%.*s", (int)line.path_length, line.path);
    if (stall_guard_run(&reading->call)) {
        *quotas = reading->quotas;
        free(reading);
    }
}
