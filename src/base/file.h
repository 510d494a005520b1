/* Whole reads and writes on descriptors. Failures return -1 and leave the cause in errno. */
#pragma once

#include <fcntl.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* Reads a small file, such as one of /proc, as far as it fits. Terminates the text and returns its length. */
ssize_t file_read_text(int folder_fd, const char *path, char *text, size_t text_bytes);

/* Reads a regular file into new memory, with a NUL after it. NULL on failure: EFBIG past `max_bytes`, and ESPIPE
 * for a pipe or a device. */
void *file_read_whole(int folder_fd, const char *path, size_t max_bytes, size_t *size);

/* Opens a folder, after creating it and its parents where they are missing. */
int file_make_folder(int folder_fd, const char *path, mode_t mode);

/* A new string that still names the file after a change of the working folder. Links stay links. */
char *file_absolute_path(const char *path);

/* A file that ends early gives ENODATA. */
int file_read_at(int fd, void *bytes, size_t count, uint64_t offset);
int file_write_all(int fd, const void *bytes, size_t count);

/* Closes the descriptor unless it is negative, and sets it to -1. Keeps errno. */
void file_close(int *fd);
