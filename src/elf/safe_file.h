/* Uses a file that a target controls. Its file system may be a server, such as FUSE or NFS, that never answers; then
 * these fail with ETIMEDOUT. Thread-safe. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

/* The device, inode, mode, links, owner, size and time of modification that the kernel has cached. */
int safe_file_status(int fd, struct stat *status);

struct file_version {
    uint64_t device;
    uint64_t inode;
    uint64_t size;
    uint64_t born_ns; /* 0 where the file system does not keep it */
    uint64_t changed_ns;
    uint64_t modified_ns;
    uint64_t mount_id; /* never used again, from Linux 6.8 on */
};

/* Likewise from the kernel's cache. */
int safe_file_version(int fd, struct file_version *version);

/* False if the contents of this open file are on a local disk or in memory. */
bool safe_file_may_stall(int fd);

/* As file_read_at. `may_stall` is what safe_file_may_stall said. */
int safe_file_read(int fd, bool may_stall, void *bytes, size_t count, uint64_t offset);

/* As file_close. */
void safe_file_close(int *fd);

/* The f_type of statfs, or -1. */
long safe_file_system(int fd);
