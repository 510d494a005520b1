#include "elf/safe_file.h"

#include <errno.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "base/macros.h"
#include "base/stall_guard.h"

#ifndef STATX_MNT_ID_UNIQUE
#define STATX_MNT_ID_UNIQUE 0x4000U
#endif

struct file_call {
    struct guarded_call call;
    int fd;
    long result;
    int code;
    uint64_t offset;
    size_t count;
    uint8_t bytes[];
};

int safe_file_status(int fd, struct stat *status)
{
    struct statx found;
    if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &found) != 0)
        return -1;
    *status = (struct stat){.st_dev = makedev(found.stx_dev_major, found.stx_dev_minor),
                            .st_ino = found.stx_ino,
                            .st_mode = found.stx_mode,
                            .st_nlink = found.stx_nlink,
                            .st_uid = found.stx_uid,
                            .st_size = (off_t)found.stx_size,
                            .st_mtim = {found.stx_mtime.tv_sec, found.stx_mtime.tv_nsec}};
    return 0;
}

static uint64_t timestamp_ns(struct statx_timestamp time)
{
    return (uint64_t)time.tv_sec * NS_PER_S + time.tv_nsec;
}

int safe_file_version(int fd, struct file_version *version)
{
    struct statx found;
    if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
              STATX_BASIC_STATS | STATX_BTIME | STATX_MNT_ID | STATX_MNT_ID_UNIQUE, &found) != 0)
        return -1;
    *version = (struct file_version){.device = makedev(found.stx_dev_major, found.stx_dev_minor),
                                     .inode = found.stx_ino,
                                     .size = found.stx_size,
                                     .born_ns = found.stx_mask & STATX_BTIME ? timestamp_ns(found.stx_btime) : 0,
                                     .changed_ns = timestamp_ns(found.stx_ctime),
                                     .modified_ns = timestamp_ns(found.stx_mtime),
                                     .mount_id = found.stx_mnt_id};
    return 0;
}

/* statfs would itself ask the server. Only files in memory have seals, and only those on a disk have extents; an
 * overlay passes that question to the layer that holds the file. */
bool safe_file_may_stall(int fd)
{
    struct stat status;
    return safe_file_status(fd, &status) == 0 && !major(status.st_dev) && fcntl(fd, F_GET_SEALS) < 0 &&
           ioctl(fd, FS_IOC_FIEMAP, &(struct fiemap){.fm_length = 1}) < 0;
}

static struct file_call *new_call(void (*run)(struct guarded_call *call), int fd, size_t count)
{
    struct stat status;
    struct file_call *file = safe_file_status(fd, &status) == 0 ? malloc(sizeof(*file) + count) : NULL;
    if (file)
        *file = (struct file_call){.call = {.run = run, .server = status.st_dev}, .fd = fd, .count = count};
    return file;
}

/* Takes the call. */
static long finish_call(struct file_call *file, void *bytes)
{
    if (!file || !stall_guard_run(&file->call))
        return -1;
    long result = file->result;
    int code = file->code;
    if (bytes && result == 0)
        memcpy(bytes, file->bytes, file->count);
    free(file);
    errno = code;
    return result;
}

static void run_read(struct guarded_call *call)
{
    struct file_call *file = (struct file_call *)call;
    file->result = file_read_at(file->fd, file->bytes, file->count, file->offset);
    file->code = errno;
}

int safe_file_read(int fd, bool may_stall, void *bytes, size_t count, uint64_t offset)
{
    if (!may_stall)
        return file_read_at(fd, bytes, count, offset);
    struct file_call *file = new_call(run_read, fd, count);
    if (file)
        file->offset = offset;
    return (int)finish_call(file, bytes);
}

static void run_close(struct guarded_call *call)
{
    file_close(&((struct file_call *)call)->fd);
}

/* Closing waits for FUSE's flush, even after reads alone. */
void safe_file_close(int *fd)
{
    int saved = errno;
    struct file_call *file = *fd >= 0 && safe_file_may_stall(*fd) ? new_call(run_close, *fd, 0) : NULL;
    if (file) {
        *fd = -1;
        file->call.must_run = true;
        file->call.discard = run_close;
        finish_call(file, NULL);
    }
    file_close(fd);
    errno = saved;
}

static void run_statfs(struct guarded_call *call)
{
    struct file_call *file = (struct file_call *)call;
    struct statfs system;
    file->result = fstatfs(file->fd, &system) == 0 ? (long)system.f_type : -1;
    file->code = errno;
}

long safe_file_system(int fd)
{
    return finish_call(new_call(run_statfs, fd, 0), NULL);
}
