#include "base/file.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

ssize_t file_read_text(int folder_fd, const char *path, char *text, size_t text_bytes)
{
    int fd = openat(folder_fd, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return -1;
    size_t length = 0;
    ssize_t got = 1;
    while (got > 0 && length + 1 < text_bytes) {
        got = TEMP_FAILURE_RETRY(read(fd, text + length, text_bytes - 1 - length));
        length += got > 0 ? (size_t)got : 0;
    }
    file_close(&fd);
    text[length] = '\0';
    return got < 0 ? -1 : (ssize_t)length;
}

static char *read_regular(int fd, size_t max_bytes, size_t *size)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return NULL;
    if (!S_ISREG(status.st_mode) || (uint64_t)status.st_size > max_bytes) {
        errno = S_ISREG(status.st_mode) ? EFBIG : S_ISDIR(status.st_mode) ? EISDIR : ESPIPE;
        return NULL;
    }
    char *bytes = calloc((size_t)status.st_size + 1, 1);
    if (!bytes || file_read_at(fd, bytes, (size_t)status.st_size, 0) < 0) {
        free(bytes);
        return NULL;
    }
    *size = (size_t)status.st_size;
    return bytes;
}

void *file_read_whole(int folder_fd, const char *path, size_t max_bytes, size_t *size)
{
    int fd = openat(folder_fd, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    char *bytes = fd < 0 ? NULL : read_regular(fd, max_bytes, size);
    file_close(&fd);
    return bytes;
}

int file_make_folder(int folder_fd, const char *path, mode_t mode)
{
    int fd = openat(folder_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 || errno != ENOENT)
        return fd;
    char prefix[PATH_MAX];
    for (size_t length = 1; length <= strlen(path); length++) {
        if (path[length] != '/' && path[length] != '\0')
            continue;
        snprintf(prefix, sizeof(prefix), "%.*s", (int)length, path);
        if (mkdirat(folder_fd, prefix, mode) < 0 && errno != EEXIST)
            return -1;
    }
    return openat(folder_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

char *file_absolute_path(const char *path)
{
    char folder[PATH_MAX];
    return path[0] == '/' || !getcwd(folder, sizeof(folder)) ? strdup(path) : text_format("%s/%s", folder, path);
}

int file_read_at(int fd, void *bytes, size_t count, uint64_t offset)
{
    for (size_t done = 0; done < count;) {
        ssize_t got = TEMP_FAILURE_RETRY(pread(fd, (char *)bytes + done, count - done, (off_t)(offset + done)));
        if (got == 0)
            errno = ENODATA;
        if (got <= 0)
            return -1;
        done += (size_t)got;
    }
    return 0;
}

int file_write_all(int fd, const void *bytes, size_t count)
{
    for (size_t done = 0; done < count;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, count - done));
        if (written < 0)
            return -1;
        done += (size_t)written;
    }
    return 0;
}

void file_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}
