/* Opens files whose path, type and file system a target controls. What is opened is used through safe_file.h. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "base/error.h"

/* An O_PATH descriptor for the path as if `root_fd` were "/": no link or ".." leads outside it. Or -1 and errno. */
int safe_find_in_root(int root_fd, const char *path);

/* safe_file_status of what that finds. */
int safe_status_in_root(int root_fd, const char *path, struct stat *status);

/* Takes an O_PATH descriptor, or -1 and errno, and opens that file for reading. Never opens a FIFO, a device or one of
 * the kernel's own files. Returns the descriptor or -1. `path` is for the error. */
int safe_open_found(int path_fd, const char *path, struct error *error);

/* These find and open. The second follows no symbolic link at all. */
int safe_open_in_root(int root_fd, const char *path, struct error *error);
int safe_open_without_links(int root_fd, const char *path, struct error *error);

/* The same for a link of /proc that names the file itself, such as map_files/RANGE. */
int safe_open_proc_link(uint32_t pid, const char *name, struct error *error);
