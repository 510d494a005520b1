#include "deliver/batch_folder.h"

#include <dirent.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/random.h"
#include "base/text.h"
#include "deliver/batch_manifest.h"

/* A batch is written under this name, and locked meanwhile: one that is not locked was left by a killed run. */
#define UNFINISHED_PREFIX ".quartet-unfinished-"
#define D "[0-9]"
#define NAME_PATTERN D D D D D D D D "T" D D D D D D "?(.+(" D "))Z-+(" D ")"
#define MAX_NAME_TRIES 10000
#define MAX_FILE_BYTES (256 * MIB)

static int open_child(int parent_fd, const char *name)
{
    return openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static void make_unfinished_name(char name[BATCH_FOLDER_NAME_BYTES])
{
    snprintf(name, BATCH_FOLDER_NAME_BYTES, UNFINISHED_PREFIX "%016" PRIx64, random_bits());
}

static void remove_folder(int parent_fd, const char *name, int folder_fd)
{
    unlinkat(folder_fd, BATCH_MANIFEST_NAME, 0);
    unlinkat(folder_fd, BATCH_TIMES_NAME, 0);
    for (int kind = 0; kind < PROFILE_COUNT; kind++)
        unlinkat(folder_fd, profile_formats[kind].file_name, 0);
    unlinkat(parent_fd, name, AT_REMOVEDIR);
}

static int open_unfinished(int parent_fd, char name[BATCH_FOLDER_NAME_BYTES])
{
    /* Another run that tidies up may take the new folder before it is locked. */
    for (int tries = 0; tries < 8; tries++) {
        make_unfinished_name(name);
        if (mkdirat(parent_fd, name, 0777) < 0)
            return -1;
        int fd = open_child(parent_fd, name);
        if (fd < 0 && errno != ENOENT) {
            int cause = errno;
            unlinkat(parent_fd, name, AT_REMOVEDIR);
            errno = cause;
            return -1;
        }
        struct stat status;
        if (fd >= 0 && (flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) &&
            fstatat(parent_fd, name, &status, 0) == 0)
            return fd;
        file_close(&fd);
    }
    errno = EBUSY;
    return -1;
}

static int write_file(int folder_fd, const char *name, const struct blob *blob)
{
    int fd = openat(folder_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    /* Without the sync, a power cut can leave the folder's name with empty files. */
    int result = fd >= 0 && file_write_all(fd, blob->bytes, blob->size) == 0 ? fdatasync(fd) : -1;
    file_close(&fd);
    return result;
}

static int write_files(int folder_fd, const struct batch *batch)
{
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        if (batch->profiles[kind].size &&
            write_file(folder_fd, profile_formats[kind].file_name, &batch->profiles[kind]))
            return -1;
    }
    if (batch->times.size && write_file(folder_fd, BATCH_TIMES_NAME, &batch->times))
        return -1;
    return write_file(folder_fd, BATCH_MANIFEST_NAME, &batch->manifest);
}

static int publish(int parent_fd, const char *unfinished, const struct batch *batch, char *name, size_t name_bytes)
{
    time_t seconds = (time_t)(batch->start_ns / NS_PER_S);
    struct tm utc;
    char start[32];
    strftime(start, sizeof(start), "%Y%m%dT%H%M%S", gmtime_r(&seconds, &utc));
    for (uint64_t tries = 0; tries < MAX_NAME_TRIES; tries++) {
        char fraction[16] = "";
        if (tries)
            snprintf(fraction, sizeof(fraction), ".%09llu", (batch->start_ns + tries - 1) % NS_PER_S);
        snprintf(name, name_bytes, "%s%sZ-%06" PRIu64, start, fraction, batch->seq);
        /* A rename never replaces a folder that holds something. */
        if (renameat(parent_fd, unfinished, parent_fd, name) == 0)
            return 0;
        if (errno != ENOTEMPTY && errno != EEXIST && errno != ENOTDIR)
            break;
    }
    return -1;
}

int batch_folder_write(int parent_fd, const struct batch *batch, char *name, size_t name_bytes, struct error *error)
{
    char unfinished[BATCH_FOLDER_NAME_BYTES];
    int fd = open_unfinished(parent_fd, unfinished);
    int result = 0;
    if (fd < 0 || write_files(fd, batch) < 0 || publish(parent_fd, unfinished, batch, name, name_bytes) < 0)
        result = error_set_errno(error, errno, "cannot write batch %" PRIu64, batch->seq);
    if (result < 0 && fd >= 0)
        remove_folder(parent_fd, unfinished, fd);
    file_close(&fd);
    return result;
}

static int read_file(int folder_fd, const char *name, struct blob *blob, struct error *error)
{
    blob->bytes = file_read_whole(folder_fd, name, MAX_FILE_BYTES, &blob->size);
    if (!blob->bytes)
        return error_set_errno(error, errno, "cannot read %s", name);
    return blob->size ? 0 : error_set(error, "%s is empty", name);
}

static int read_files(int folder_fd, struct batch *batch, struct error *error)
{
    unsigned profiles;
    if (read_file(folder_fd, BATCH_MANIFEST_NAME, &batch->manifest, error) < 0)
        return -1;
    if (batch_manifest_read(batch, &profiles, error) < 0)
        return error_prefix(error, BATCH_MANIFEST_NAME);
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        if (profiles & PROFILE_BIT(kind) &&
            read_file(folder_fd, profile_formats[kind].file_name, &batch->profiles[kind], error) < 0)
            return -1;
    }
    batch->times.bytes = file_read_whole(folder_fd, BATCH_TIMES_NAME, MAX_FILE_BYTES, &batch->times.size);
    if (batch->times.bytes)
        return 0;
    batch->times.size = 0;
    return errno == ENOENT ? 0 : error_set_errno(error, errno, "cannot read " BATCH_TIMES_NAME);
}

struct batch *batch_folder_read(const char *path, struct error *error)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) {
        error_set_errno(error, errno, "cannot open %s", path);
        return NULL;
    }
    struct batch *batch = batch_new();
    if ((batch ? read_files(fd, batch, error) : error_no_memory(error)) < 0) {
        error_prefix(error, "%s", path);
        batch_release(batch);
        batch = NULL;
    }
    file_close(&fd);
    return batch;
}

static int is_unfinished(const struct dirent *entry)
{
    return text_starts_with(entry->d_name, UNFINISHED_PREFIX);
}

int batch_folder_prepare(int parent_fd, struct error *error)
{
    struct dirent **entries = NULL;
    int count = scandirat(parent_fd, ".", &entries, is_unfinished, NULL);
    for (int i = 0; i < count; i++) {
        int fd = open_child(parent_fd, entries[i]->d_name);
        /* The owner may have published and unlocked it since it was opened. */
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && faccessat(parent_fd, entries[i]->d_name, F_OK, 0) == 0)
            remove_folder(parent_fd, entries[i]->d_name, fd);
        file_close(&fd);
        free(entries[i]);
    }
    free(entries);

    char name[BATCH_FOLDER_NAME_BYTES];
    int fd = open_unfinished(parent_fd, name);
    int result = 0;
    if (fd < 0 || write_file(fd, BATCH_MANIFEST_NAME, &(struct blob){(uint8_t *)"{}", 2}) < 0)
        result = error_set_errno(error, errno, "cannot write there");
    if (fd >= 0)
        remove_folder(parent_fd, name, fd);
    file_close(&fd);
    return result;
}

static int has_batch_name(const struct dirent *entry)
{
    return fnmatch(NAME_PATTERN, entry->d_name, FNM_EXTMATCH) == 0;
}

static int is_foreign(const struct dirent *entry)
{
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        if (strcmp(entry->d_name, profile_formats[kind].file_name) == 0)
            return false;
    }
    return strcmp(entry->d_name, BATCH_MANIFEST_NAME) != 0 && strcmp(entry->d_name, BATCH_TIMES_NAME) != 0 &&
           strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static bool holds_only_a_batch(int folder_fd)
{
    struct dirent **entries = NULL;
    int count = scandirat(folder_fd, ".", &entries, is_foreign, NULL);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    return count == 0 && faccessat(folder_fd, BATCH_MANIFEST_NAME, F_OK, 0) == 0;
}

static int compare_names(const struct dirent **left, const struct dirent **right)
{
    return strcmp((*left)->d_name, (*right)->d_name);
}

size_t batch_folder_count(const char *parent)
{
    struct dirent **entries = NULL;
    int count = scandir(parent, &entries, has_batch_name, NULL);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    return (size_t)MAX(count, 0);
}

void batch_folder_prune(int parent_fd, size_t keep, const char *newest)
{
    struct dirent **entries = NULL;
    int count = scandirat(parent_fd, ".", &entries, has_batch_name, compare_names);
    size_t kept = 1;
    for (int i = count - 1; i >= 0; i--) {
        const char *name = entries[i]->d_name;
        int fd = strcmp(name, newest) != 0 && ++kept > keep ? open_child(parent_fd, name) : -1;
        char unfinished[BATCH_FOLDER_NAME_BYTES];
        if (fd >= 0 && holds_only_a_batch(fd)) {
            /* Renamed first, so that it also disappears whole. */
            make_unfinished_name(unfinished);
            if (renameat(parent_fd, name, parent_fd, unfinished) == 0)
                remove_folder(parent_fd, unfinished, fd);
        }
        file_close(&fd);
        free(entries[i]);
    }
    free(entries);
}
