#include "deliver/recorded.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/hash_table.h"
#include "base/text.h"
#include "deliver/batch_folder.h"
#include "deliver/spool.h"
#include "deliver/spool_file.h"
#include "pprof/decode.h"

/* Enough for a folder of output folders, and an end to a loop of links. */
#define MAX_DEPTH 3

static int add_path(recorded_paths *found, const char *path, struct error *error)
{
    char *copy = strdup(path);
    if (copy && array_push(found, copy))
        return 0;
    free(copy);
    return error_no_memory(error);
}

/* One that has lost its manifest still counts, so that it is reported and not passed over. */
static bool is_batch_folder(const char *path)
{
    int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    bool found = fd >= 0 && faccessat(fd, BATCH_MANIFEST_NAME, F_OK, 0) == 0;
    for (int kind = 0; fd >= 0 && kind < PROFILE_COUNT; kind++)
        found |= faccessat(fd, profile_formats[kind].file_name, F_OK, 0) == 0;
    file_close(&fd);
    return found;
}

/* A snapshot repeats a part of its window's batch. */
static int is_searched(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && strcmp(entry->d_name, "snapshots") != 0;
}

static int search(const char *path, unsigned depth, recorded_paths *found, struct error *error)
{
    if (is_batch_folder(path))
        return add_path(found, path, error);
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, is_searched, versionsort);
    if (count < 0 && errno == ENOTDIR)
        return !depth || text_ends_with(path, SPOOL_SUFFIX) ? add_path(found, path, error) : 0;
    int result = count < 0 ? error_set_errno(error, errno, "cannot read %s", path) : 0;
    for (int i = 0; i < count; i++) {
        if (result == 0 && depth < MAX_DEPTH) {
            char *child = text_format("%s%s%s", path, text_ends_with(path, "/") ? "" : "/", entries[i]->d_name);
            result = child ? search(child, depth + 1, found, error) : error_no_memory(error);
            free(child);
        }
        free(entries[i]);
    }
    free(entries);
    return result;
}

int recorded_find(const char *path, recorded_paths *found, struct error *error)
{
    size_t count_before = found->count;
    if (search(path, 0, found, error) < 0)
        return -1;
    return found->count > count_before ? 0 : error_set(error, "%s holds no batch", path);
}

int recorded_drop_repeats(recorded_paths *found, struct error *error)
{
    struct file_identity {
        uint64_t key[2];
    };
    struct hash_table seen = HASH_TABLE_OF(struct file_identity, key);
    size_t kept = 0;
    int result = 0;
    for (size_t i = 0; i < found->count; i++) {
        struct stat status;
        bool is_new = true;
        if (stat(found->items[i], &status) == 0 &&
            !hash_table_insert(&seen, (uint64_t[]){status.st_dev, status.st_ino}, &is_new))
            result = error_no_memory(error);
        if (is_new)
            found->items[kept++] = found->items[i];
        else
            free(found->items[i]);
    }
    found->count = kept;
    hash_table_clear(&seen);
    return result;
}

void recorded_paths_clear(recorded_paths *found)
{
    for (size_t i = 0; i < found->count; i++)
        free(found->items[i]);
    array_clear(found);
}

static struct batch *read_spool_file(const char *path, struct error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        error_set_errno(error, errno, "cannot open it");
    struct progress progress = {0};
    struct batch *batch = fd < 0 ? NULL : spool_file_read(fd, &progress, error);
    if (!batch)
        error_prefix(error, "%s is neither a batch folder nor a sound spool file", path);
    progress_clear(&progress);
    file_close(&fd);
    return batch;
}

struct batch *recorded_read(const char *path, struct error *error)
{
    struct batch *batch = is_batch_folder(path) ? batch_folder_read(path, error) : read_spool_file(path, error);
    for (int kind = 0; batch && kind < PROFILE_COUNT; kind++) {
        const struct blob *blob = &batch->profiles[kind];
        struct pprof *profile = blob->size ? pprof_decode(blob->bytes, blob->size, error) : NULL;
        if (blob->size && !profile) {
            error_prefix(error, "%s: %s", path, profile_formats[kind].file_name);
            batch_release(batch);
            return NULL;
        }
        pprof_free(profile);
    }
    return batch;
}
