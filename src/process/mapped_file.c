#include "process/mapped_file.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "elf/safe_open.h"

static bool has_inode(int fd, const struct mapping_report *report, bool device_too)
{
    struct stat status;
    return fstat(fd, &status) == 0 && status.st_ino == report->file.inode &&
           (!device_too || status.st_dev == report->file.device);
}

static int open_through_mapping(uint32_t tid, const struct mapping_report *report, struct error *error)
{
    char name[64];
    char path[PATH_MAX];
    snprintf(name, sizeof(name), "map_files/%" PRIx64 "-%" PRIx64, report->start, report->limit);
    snprintf(path, sizeof(path), "/proc/%u/%s", tid, name);
    int fd = safe_open_proc_link(path, error);
    /* The range may hold another file by now. Overlays can give one file two inode numbers, but not two paths. */
    if (fd >= 0 && !has_inode(fd, report, false) &&
        !(proc_read_link(tid, name, path, sizeof(path)) && strcmp(path, report->path) == 0))
        file_close(&fd);
    return fd;
}

static int open_by_path(int root_fd, const struct mapping_report *report, bool device_too, struct error *error)
{
    int fd = root_fd < 0 ? -1 : safe_open_in_root(root_fd, report->path, error);
    file_close(&root_fd);
    if (fd >= 0 && !has_inode(fd, report, device_too)) {
        file_close(&fd);
        error_set(error, "%s was replaced", report->path);
    }
    return fd;
}

int mapped_file_open(struct file_viewer viewer, const struct mapping_report *report, struct error *error)
{
    error_set(error, "%s is no longer mapped", report->path);
    int fd = open_through_mapping(viewer.tid, report, error);
    /* On overlayfs and btrfs the two device numbers differ, so within the target's root the inode has to do. */
    if (fd < 0)
        fd = open_by_path(mapped_file_open_root(viewer), report, false, error);
    if (fd < 0)
        fd = open_by_path(open("/", O_PATH | O_CLOEXEC), report, true, error);
    return fd;
}

int mapped_file_open_root(struct file_viewer viewer)
{
    int fd = proc_open_root(viewer.tid);
    return fd < 0 && viewer.parent_pid ? proc_open_root(viewer.parent_pid) : fd;
}
