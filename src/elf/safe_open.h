/* Opens files whose path and type a target controls. */
#pragma once

#include "base/error.h"

/* Opens a regular file for reading as if `root_fd` were "/": no link or ".." leads outside it. Never opens a FIFO or
 * device. Returns the descriptor or -1. */
int safe_open_in_root(int root_fd, const char *path, struct error *error);

/* The same for a link of /proc that names the file itself, such as /proc/PID/map_files/RANGE. */
int safe_open_proc_link(const char *path, struct error *error);
