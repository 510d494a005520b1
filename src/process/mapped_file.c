#include "process/mapped_file.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "elf/safe_file.h"
#include "elf/safe_open.h"

static bool has_inode(int fd, const struct mapping_report *report, bool device_too)
{
    struct stat status;
    return safe_file_status(fd, &status) == 0 && status.st_ino == report->file.inode &&
           (!device_too || status.st_dev == report->file.device);
}

static int open_through_mapping(uint32_t tid, const struct mapping_report *report, struct error *error)
{
    char name[64];
    char path[PATH_MAX];
    snprintf(name, sizeof(name), "map_files/%" PRIx64 "-%" PRIx64, report->start, report->limit);
    int fd = safe_open_proc_link(tid, name, error);
    /* The range may hold another file by now. Overlays can give one file two inode numbers, but not two paths. */
    if (fd >= 0 && !has_inode(fd, report, false) &&
        !(proc_read_link(tid, name, path, sizeof(path)) && strcmp(path, report->path) == 0))
        safe_file_close(&fd);
    return fd;
}

/* An O_PATH descriptor. The path is the target's choice, so nothing is opened before it is known to be the file. */
static int find_by_path(int root_fd, const struct mapping_report *report, bool device_too)
{
    int fd = root_fd < 0 ? -1 : safe_find_in_root(root_fd, report->path);
    if (fd >= 0 && !has_inode(fd, report, device_too)) {
        file_close(&fd);
        errno = ESTALE;
    }
    return fd;
}

bool mapped_file_is_certain(int fd, const struct mapping_report *report)
{
    struct stat status;
    if (safe_file_status(fd, &status) != 0 || status.st_ino != report->file.inode)
        return false;
    /* Only overlayfs and btrfs give two device numbers. In memory or on a server, a target can choose inode numbers. */
    return status.st_dev == report->file.device ||
           (!major(status.st_dev) && fcntl(fd, F_GET_SEALS) < 0 && !safe_file_may_stall(fd));
}

struct root_key mapped_file_root_key(int root_fd)
{
    struct file_version root = {0};
    safe_file_version(root_fd, &root);
    return (struct root_key){root.mount_id, root.inode, root.born_ns};
}

bool mapped_file_fault_may_pass(int code)
{
    return code == ETIMEDOUT || code == EMFILE || code == ENFILE || code == ENOMEM || code == EAGAIN || code == EIO;
}

int mapped_file_open(struct file_viewer viewer, const struct mapping_report *report, struct error *error)
{
    error_set(error, "%s is no longer mapped", report->path);
    int fd = open_through_mapping(viewer.tid, report, error);
    if (fd >= 0)
        return fd;
    /* On overlayfs and btrfs the two device numbers differ, so within the target's root the inode has to do. */
    int root_fd = mapped_file_open_root(viewer, report);
    int path_fd = find_by_path(root_fd, report, false);
    if (path_fd < 0 && root_fd >= 0 && mapped_file_fault_may_pass(errno))
        error_set_errno(error, errno, "cannot look up %s", report->path);
    file_close(&root_fd);
    if (path_fd < 0) {
        root_fd = open("/", O_PATH | O_CLOEXEC);
        path_fd = find_by_path(root_fd, report, true);
        file_close(&root_fd);
    }
    return path_fd < 0 ? -1 : safe_open_found(path_fd, report->path, error);
}

int mapped_file_open_root(struct file_viewer viewer, const struct mapping_report *report)
{
    int root_fd = proc_open_root(viewer.tid);
    if (root_fd >= 0 || !viewer.parent_pid)
        return root_fd;
    /* The parent of a container's first process lives outside it. */
    root_fd = proc_open_root(viewer.parent_pid);
    int path_fd = find_by_path(root_fd, report, false);
    if (path_fd < 0)
        file_close(&root_fd);
    file_close(&path_fd);
    return root_fd;
}
