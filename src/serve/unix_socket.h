/* Unix stream sockets at paths of any length. */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "base/error.h"

struct unix_listener {
    int fd; /* non-blocking; -1 when not listening */
    int folder_fd;
    char name[NAME_MAX + 1];
    struct stat published;
};

/* Whether unix_listen could succeed. Another listener gives EADDRINUSE; the socket of a dead one is no obstacle. */
int unix_check_path(const char *path, struct error *error);

/* The path appears only once it accepts connections, and only its owner can use it. */
int unix_listen(struct unix_listener *listener, const char *path, struct error *error);
/* Removes the path, unless something else has taken it. Does nothing when not listening. */
void unix_listener_close(struct unix_listener *listener);

/* `flags` are those of socket(2). Fails with -1 and errno. */
int unix_connect(const char *path, int flags);
