#include "elf/safe_open.h"

#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/file.h"
#include "base/macros.h"
#include "base/stall_guard.h"
#include "elf/safe_file.h"

/* The kernel asks for another try when a rename or mount raced with a "..". */
#define MAX_ATTEMPTS 8
#define MIN_SPARE_DESCRIPTORS 128

struct open_call {
    struct guarded_call call;
    int from_fd;
    int fd;
    int code;
    uint64_t resolve_flags;
    char path[];
};

static void discard(struct guarded_call *call)
{
    struct open_call *opening = (struct open_call *)call;
    file_close(&opening->from_fd);
    file_close(&opening->fd);
}

static int open_guarded(void (*run)(struct guarded_call *call), uint64_t server, int from_fd, const char *path,
                        uint64_t resolve_flags)
{
    size_t path_bytes = strlen(path) + 1;
    struct open_call *opening = malloc(sizeof(*opening) + path_bytes);
    if (!opening)
        return -1;
    *opening = (struct open_call){.call = {.run = run, .discard = discard, .server = server},
                                  .from_fd = fcntl(from_fd, F_DUPFD_CLOEXEC, 0),
                                  .fd = -1,
                                  .resolve_flags = resolve_flags};
    memcpy(opening->path, path, path_bytes);
    if (opening->from_fd < 0) {
        free(opening);
        return -1;
    }
    if (!stall_guard_run(&opening->call))
        return -1;
    int fd = opening->fd;
    int code = opening->code;
    file_close(&opening->from_fd);
    free(opening);
    errno = code;
    return fd;
}

static int resolve(int root_fd, const char *path, uint64_t flags)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS | flags};
    return (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
}

static void run_find(struct guarded_call *call)
{
    struct open_call *opening = (struct open_call *)call;
    opening->code = EAGAIN;
    for (int attempt = 0; attempt < MAX_ATTEMPTS && opening->fd < 0 && opening->code == EAGAIN; attempt++) {
        opening->fd = resolve(opening->from_fd, opening->path, opening->resolve_flags);
        opening->code = errno;
    }
}

static int find(int root_fd, const char *path, uint64_t resolve_flags)
{
    /* A cached walk asks no file system. Before Linux 5.12 there is none. */
    int fd = resolve(root_fd, path, resolve_flags | RESOLVE_CACHED);
    if (fd >= 0 || (errno != EAGAIN && errno != EINVAL))
        return fd;
    struct stat root;
    if (safe_file_status(root_fd, &root) != 0)
        return -1;
    /* Which mount a walk waits for is unknown, so the root stands for it. */
    return open_guarded(run_find, root.st_dev ^ (uint64_t)root.st_ino << 32, root_fd, path, resolve_flags);
}

int safe_find_in_root(int root_fd, const char *path)
{
    return find(root_fd, path, 0);
}

int safe_status_in_root(int root_fd, const char *path, struct stat *status)
{
    int fd = safe_find_in_root(root_fd, path);
    int result = fd < 0 ? -1 : safe_file_status(fd, status);
    file_close(&fd);
    return result;
}

/* Going through the descriptor leaves no moment in which the file could be swapped. */
static int reopen(int path_fd)
{
    char link[48];
    snprintf(link, sizeof(link), "/proc/self/fd/%d", path_fd);
    /* Without O_NONBLOCK, a lease on the file would hold the call up. */
    return open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

/* Their files pass for regular ones, but to open or read one can block or have effects, as with a device. */
static bool is_kernel_interface(int fd)
{
    static const uint32_t types[] = {PROC_SUPER_MAGIC, SYSFS_MAGIC,        DEBUGFS_MAGIC,       TRACEFS_MAGIC,
                                     SECURITYFS_MAGIC, SELINUX_MAGIC,      BPF_FS_MAGIC,        EFIVARFS_MAGIC,
                                     PSTOREFS_MAGIC,   CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, NSFS_MAGIC};
    struct statfs system = {0};
    fstatfs(fd, &system);
    for (size_t i = 0; i < ARRAY_LENGTH(types); i++)
        if ((uint32_t)system.f_type == types[i])
            return true;
    return false;
}

static void run_reopen(struct guarded_call *call)
{
    struct open_call *opening = (struct open_call *)call;
    bool refused = is_kernel_interface(opening->from_fd);
    opening->fd = refused ? -1 : reopen(opening->from_fd);
    opening->code = refused ? EINVAL : errno;
}

/* A new descriptor has the lowest free number. Targets must leave some for batches and sockets. */
static bool is_among_last_descriptors(int fd)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
           (rlim_t)fd >= limit.rlim_cur - MIN(MAX(limit.rlim_cur / 8, MIN_SPARE_DESCRIPTORS), limit.rlim_cur / 2);
}

int safe_open_found(int path_fd, const char *path, struct error *error)
{
    struct stat status;
    int fd = -1;
    if (path_fd < 0 || safe_file_status(path_fd, &status) != 0) {
        error_set_errno(error, errno, "cannot open %s", path);
    } else if (!S_ISREG(status.st_mode)) {
        error_set_errno(error, EINVAL, "%s is not a regular file", path);
    } else {
        /* Only a file system on a block device has a major number. */
        fd = major(status.st_dev) ? reopen(path_fd) : open_guarded(run_reopen, status.st_dev, path_fd, "", 0);
        if (fd >= 0 && is_among_last_descriptors(fd)) {
            safe_file_close(&fd);
            errno = EMFILE;
        }
        if (fd < 0)
            error_set_errno(error, errno, "cannot open %s", path);
    }
    file_close(&path_fd);
    return fd;
}

int safe_open_in_root(int root_fd, const char *path, struct error *error)
{
    return safe_open_found(safe_find_in_root(root_fd, path), path, error);
}

int safe_open_without_links(int root_fd, const char *path, struct error *error)
{
    return safe_open_found(find(root_fd, path, RESOLVE_NO_SYMLINKS), path, error);
}

static void run_follow(struct guarded_call *call)
{
    struct open_call *opening = (struct open_call *)call;
    opening->fd = openat(opening->from_fd, opening->path, O_PATH | O_CLOEXEC);
    opening->code = errno;
}

int safe_open_proc_link(uint32_t pid, const char *name, struct error *error)
{
    char folder[32];
    snprintf(folder, sizeof(folder), "/proc/%u", pid);
    int folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    /* A link in map_files waits while the process changes its mappings. No device has this server's top bits. */
    int path_fd = folder_fd < 0 ? -1 : open_guarded(run_follow, UINT64_C(3) << 62 | pid, folder_fd, name, 0);
    file_close(&folder_fd);
    return safe_open_found(path_fd, name, error);
}
