#include "base/file.h"

#include <errno.h>
#include <unistd.h>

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
