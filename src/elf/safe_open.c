#include "elf/safe_open.h"

#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"

/* The kernel asks for another try when a rename or mount raced with a "..". */
#define MAX_ATTEMPTS 8

/* Takes an O_PATH descriptor. Opening a device can have effects and opening a FIFO can block, so the type is checked
 * first; going through the descriptor leaves no moment in which the file could be swapped. */
static int reopen_regular(int path_fd, const char *path, struct error *error)
{
    struct stat status;
    int fd = -1;
    if (path_fd < 0 || fstat(path_fd, &status) != 0) {
        error_set_errno(error, errno, "cannot open %s", path);
    } else if (!S_ISREG(status.st_mode)) {
        error_set_errno(error, EINVAL, "%s is not a regular file", path);
    } else {
        char link[48];
        snprintf(link, sizeof(link), "/proc/self/fd/%d", path_fd);
        /* Without O_NONBLOCK, a lease on the file would hold the call up. */
        fd = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        if (fd < 0)
            error_set_errno(error, errno, "cannot open %s", path);
    }
    file_close(&path_fd);
    return fd;
}

int safe_open_in_root(int root_fd, const char *path, struct error *error)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    int path_fd = -1;
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        path_fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
        if (path_fd >= 0 || errno != EAGAIN)
            break;
    }
    return reopen_regular(path_fd, path, error);
}

int safe_open_proc_link(const char *path, struct error *error)
{
    return reopen_regular(open(path, O_PATH | O_CLOEXEC), path, error);
}
