#include "serve/control_pipes.h"

#include <stdbool.h>
#include <sys/stat.h>

#include "base/file.h"

/* For reading and writing, as perf does: the open never waits, and clients can come and go without an end of file. */
static int open_fifo(const char *path, struct error *error)
{
    struct stat status;
    if ((mkfifo(path, 0600) && errno != EEXIST) || stat(path, &status))
        return error_set_errno(error, errno, "cannot create the FIFO %s", path);
    if (!S_ISFIFO(status.st_mode))
        return error_set(error, "%s exists, and is not a FIFO", path);
    int fd = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC | O_NOCTTY);
    return fd >= 0 ? fd : error_set_errno(error, errno, "cannot open the FIFO %s", path);
}

static int copy_descriptor(int given_fd, int wrong_mode, struct error *error)
{
    int flags = fcntl(given_fd, F_GETFL);
    if (flags < 0 || (flags & O_ACCMODE) == wrong_mode)
        return error_set(error, "the control descriptor %d is not open for %s", given_fd,
                         wrong_mode == O_WRONLY ? "reading" : "writing");
    int fd = fcntl(given_fd, F_DUPFD_CLOEXEC, 3);
    return fd >= 0 ? fd : error_set_errno(error, errno, "cannot use the control descriptor %d", given_fd);
}

static bool is_one_pipe(int first_fd, int second_fd)
{
    struct stat first;
    struct stat second;
    return fstat(first_fd, &first) == 0 && fstat(second_fd, &second) == 0 && S_ISFIFO(first.st_mode) &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

int control_pipes_open(const struct control_spec *spec, int *fd, int *ack_fd, struct error *error)
{
    bool is_fifo = spec->transport == CONTROL_FIFO;
    *ack_fd = -1;
    *fd = is_fifo ? open_fifo(spec->path, error) : copy_descriptor(spec->fd, O_WRONLY, error);
    if (*fd < 0 || (!*spec->ack_path && spec->ack_fd < 0))
        return *fd < 0 ? -1 : 0;
    *ack_fd = is_fifo ? open_fifo(spec->ack_path, error) : copy_descriptor(spec->ack_fd, O_RDONLY, error);
    if (*ack_fd >= 0 && !is_one_pipe(*fd, *ack_fd))
        return 0;
    if (*ack_fd >= 0)
        error_set(error, "commands and acknowledgements need two different pipes");
    file_close(fd);
    file_close(ack_fd);
    return -1;
}
