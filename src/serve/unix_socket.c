#include "serve/unix_socket.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

/* An address holds only 107 bytes of path, so both ends go through a descriptor in /proc. */

int unix_connect(const char *path, int flags)
{
    int path_fd = open(path, O_PATH | O_CLOEXEC);
    if (path_fd < 0)
        return -1;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (snprintf(address.sun_path, sizeof(address.sun_path), "%s", path) >= (int)sizeof(address.sun_path))
        snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d", path_fd);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
    if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof(address)))
        file_close(&fd);
    file_close(&path_fd);
    return fd;
}

static int open_folder_of(const char *path)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof(folder), "%.*s.", (int)(text_base_name(path) - path), path);
    return open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static int check_not_in_use(const char *path, struct error *error)
{
    int fd = unix_connect(path, SOCK_NONBLOCK);
    if (fd < 0 && (errno == ECONNREFUSED || errno == ENOENT))
        return 0;
    if (fd < 0)
        return error_set_errno(error, errno == EAGAIN ? EADDRINUSE : errno, "cannot listen on %s", path);
    struct ucred owner = {0};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &owner, &(socklen_t){sizeof(owner)});
    file_close(&fd);
    if (!owner.pid)
        return error_set_errno(error, EADDRINUSE, "cannot listen on %s", path);
    return error_set_errno(error, EADDRINUSE, "cannot listen on %s, where PID %d listens", path, owner.pid);
}

int unix_check_path(const char *path, struct error *error)
{
    struct stat status;
    if (lstat(path, &status) == 0) {
        if (!S_ISSOCK(status.st_mode))
            return error_set(error, "cannot listen on %s: it exists, and is not a socket", path);
        if (check_not_in_use(path, error))
            return -1;
    } else if (errno != ENOENT) {
        return error_set_errno(error, errno, "cannot listen on %s", path);
    }
    int folder_fd = open_folder_of(path);
    bool is_writable = folder_fd >= 0 && faccessat(folder_fd, ".", W_OK, AT_EACCESS) == 0;
    file_close(&folder_fd);
    return is_writable ? 0 : error_set_errno(error, errno, "cannot listen on %s", path);
}

static int publish(struct unix_listener *listener, const char *hidden_name, const char *path, struct error *error)
{
    int folder_fd = listener->folder_fd;
    if (listen(listener->fd, SOMAXCONN) || fstatat(folder_fd, hidden_name, &listener->published, AT_SYMLINK_NOFOLLOW))
        return error_set_errno(error, errno, "cannot listen on %s", path);
    /* A link never replaces, so of two that start together one loses. Only a stale socket is renamed over. */
    if (linkat(folder_fd, hidden_name, folder_fd, listener->name, 0) == 0)
        return 0;
    if (unix_check_path(path, error))
        return -1;
    if (renameat(folder_fd, hidden_name, folder_fd, listener->name))
        return error_set_errno(error, errno, "cannot listen on %s", path);
    return 0;
}

int unix_listen(struct unix_listener *listener, const char *path, struct error *error)
{
    *listener = (struct unix_listener){.fd = -1, .folder_fd = open_folder_of(path)};
    snprintf(listener->name, sizeof(listener->name), "%s", text_base_name(path));
    char hidden_name[48];
    snprintf(hidden_name, sizeof(hidden_name), ".quartet-%d-%" PRIx64, gettid(), clock_monotonic_ns());
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%s", listener->folder_fd, hidden_name);

    int status;
    /* The file takes its mode from the socket, which spares changing the whole process's umask. */
    if (listener->folder_fd < 0 ||
        (listener->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) < 0 ||
        fchmod(listener->fd, 0600) || bind(listener->fd, (struct sockaddr *)&address, sizeof(address))) {
        status = error_set_errno(error, errno, "cannot listen on %s", path);
    } else {
        status = publish(listener, hidden_name, path, error);
        unlinkat(listener->folder_fd, hidden_name, 0);
    }
    if (status) {
        file_close(&listener->fd);
        file_close(&listener->folder_fd);
    }
    return status;
}

void unix_listener_close(struct unix_listener *listener)
{
    if (listener->fd < 0)
        return;
    struct stat status;
    if (fstatat(listener->folder_fd, listener->name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        status.st_dev == listener->published.st_dev && status.st_ino == listener->published.st_ino)
        unlinkat(listener->folder_fd, listener->name, 0);
    /* A child of the host's fork may share the descriptor, and must not keep clients waiting. */
    shutdown(listener->fd, SHUT_RDWR);
    file_close(&listener->fd);
    file_close(&listener->folder_fd);
}
