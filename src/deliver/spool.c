#include "deliver/spool.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "deliver/spool_file.h"

#define UNFINISHED_NAME "unfinished"
#define NUMBER_DIGITS 16
#define NAME_BYTES 48
#define BLOCK_BYTES 4096

static const char *const suffixes[] = {
    [SPOOL_ASIDE_CORRUPT] = ".corrupt",
    [SPOOL_ASIDE_EXPIRED] = ".expired",
    [SPOOL_ASIDE_REFUSED] = ".refused",
    SPOOL_SUFFIX,
};

struct spool {
    int fd;
    char *path;
};

static const char *name_of(const struct spool_item *item, char name[NAME_BYTES])
{
    snprintf(name, NAME_BYTES, "%0*" PRIu64 "%s", NUMBER_DIGITS, item->number, item->suffix);
    return name;
}

static uint64_t in_blocks(uint64_t bytes)
{
    return (bytes / BLOCK_BYTES + 1) * BLOCK_BYTES;
}

static bool parse_name(const char *name, struct spool_item *item)
{
    if (strspn(name, "0123456789") != NUMBER_DIGITS)
        return false;
    *item = (struct spool_item){.number = strtoull(name, NULL, 10)};
    for (size_t i = 0; i < ARRAY_LENGTH(suffixes); i++) {
        if (strcmp(name + NUMBER_DIGITS, suffixes[i]) == 0)
            item->suffix = suffixes[i];
    }
    return item->number && item->suffix;
}

static int compare_items(const void *left, const void *right)
{
    const struct spool_item *a = left;
    const struct spool_item *b = right;
    return (a->number > b->number) - (a->number < b->number);
}

static int list_files(int fd, spool_items *found, struct error *error)
{
    struct dirent **entries = NULL;
    int count = scandirat(fd, ".", &entries, NULL, NULL);
    int result = count < 0 ? error_set_errno(error, errno, "cannot list it") : 0;
    for (int i = 0; i < count; i++) {
        struct spool_item item;
        struct stat status;
        if (parse_name(entries[i]->d_name, &item) &&
            fstatat(fd, entries[i]->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
            item.bytes = in_blocks((uint64_t)status.st_size);
            if (!array_push(found, item))
                result = error_no_memory(error);
        }
        free(entries[i]);
    }
    free(entries);
    if (found->count)
        qsort(found->items, found->count, sizeof(*found->items), compare_items);
    return result;
}

static int take_folder(struct spool *spool, spool_items *found, struct error *error)
{
    spool->fd = file_make_folder(AT_FDCWD, spool->path, 0700);
    if (spool->fd < 0)
        return error_set_errno(error, errno, "cannot create it");
    if (flock(spool->fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return error_set(error, "another Quartet is using it; give each its own --spool");
    /* A full disk passes: what is there can still be sent. */
    if (faccessat(spool->fd, ".", W_OK, AT_EACCESS) < 0)
        return error_set_errno(error, errno, "cannot write there");
    unlinkat(spool->fd, UNFINISHED_NAME, 0);
    return list_files(spool->fd, found, error);
}

struct spool *spool_open(const char *root, const char *name, spool_items *found, struct error *error)
{
    struct spool *spool = malloc(sizeof(*spool));
    if (!spool || !(spool->path = text_format("%s/%s", root, name))) {
        free(spool);
        error_no_memory(error);
        return NULL;
    }
    if (take_folder(spool, found, error) == 0)
        return spool;
    error_prefix(error, "spool %s", spool->path);
    spool_close(spool);
    return NULL;
}

void spool_close(struct spool *spool)
{
    if (!spool)
        return;
    /* A child of the host may have a copy of the descriptor, which would keep the lock. */
    if (spool->fd >= 0)
        flock(spool->fd, LOCK_UN);
    file_close(&spool->fd);
    free(spool->path);
    free(spool);
}

const char *spool_path(const struct spool *spool)
{
    return spool->path;
}

bool spool_item_waits(const struct spool_item *item)
{
    return strcmp(item->suffix, SPOOL_SUFFIX) == 0;
}

uint64_t spool_bytes_needed(const struct batch *batch)
{
    return in_blocks(spool_file_bytes(batch));
}

int spool_add(struct spool *spool, uint64_t number, const struct batch *batch, const struct progress *progress,
              struct spool_item *item, struct error *error)
{
    *item = (struct spool_item){number, spool_bytes_needed(batch), SPOOL_SUFFIX};
    char name[NAME_BYTES];
    int fd = openat(spool->fd, UNFINISHED_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int result = 0;
    if (fd < 0 || spool_file_write(fd, batch, progress) < 0 || fdatasync(fd) < 0 ||
        renameat(spool->fd, UNFINISHED_NAME, spool->fd, name_of(item, name)) < 0) {
        result = error_set_errno(error, errno, "cannot write batch %" PRIu64 " to %s", batch->seq, spool->path);
        unlinkat(spool->fd, UNFINISHED_NAME, 0);
    } else {
        fsync(spool->fd);
    }
    file_close(&fd);
    return result;
}

static int open_item(struct spool *spool, const struct spool_item *item, int flags)
{
    char name[NAME_BYTES];
    return openat(spool->fd, name_of(item, name), flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
}

struct batch *spool_load(struct spool *spool, const struct spool_item *item, struct progress *progress,
                         struct error *error)
{
    int fd = open_item(spool, item, O_RDONLY);
    if (fd < 0)
        error_set_errno(error, errno, "cannot open it");
    struct batch *batch = fd < 0 ? NULL : spool_file_read(fd, progress, error);
    file_close(&fd);
    char name[NAME_BYTES];
    if (!batch)
        error_prefix(error, "%s/%s", spool->path, name_of(item, name));
    return batch;
}

int spool_note_settled(struct spool *spool, const struct spool_item *item, struct item_range range, bool refused,
                       struct error *error)
{
    int fd = open_item(spool, item, O_WRONLY | O_APPEND);
    int result = 0;
    if (fd < 0 || spool_file_append(fd, range, refused) < 0)
        result = error_set_errno(error, errno, "cannot note progress in %s", spool->path);
    file_close(&fd);
    return result;
}

void spool_set_aside(struct spool *spool, struct spool_item *item, enum spool_aside why)
{
    struct spool_item aside = {item->number, item->bytes, suffixes[why]};
    char old_name[NAME_BYTES];
    char new_name[NAME_BYTES];
    if (renameat(spool->fd, name_of(item, old_name), spool->fd, name_of(&aside, new_name)) == 0)
        *item = aside;
}

void spool_remove(struct spool *spool, const struct spool_item *item)
{
    char name[NAME_BYTES];
    unlinkat(spool->fd, name_of(item, name), 0);
}

static size_t count_strays(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    spool_items found = {0};
    if (fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) == 0 && flock(fd, LOCK_UN) == 0)
        list_files(fd, &found, NULL);
    file_close(&fd);
    size_t count = 0;
    for (size_t i = 0; i < found.count; i++)
        count += spool_item_waits(&found.items[i]);
    array_clear(&found);
    return count;
}

void spool_warn_of_strays(const char *root, struct log *log)
{
    struct dirent **entries = NULL;
    int count = scandir(root, &entries, NULL, NULL);
    for (int i = 0; i < count; i++) {
        char *path = entries[i]->d_name[0] == '.' ? NULL : text_format("%s/%s", root, entries[i]->d_name);
        size_t strays = path ? count_strays(path) : 0;
        if (strays)
            log_warning(log,
                        "%s holds %zu batches for an upload that is no longer given; "
                        "send them with quartet upload, or delete the folder",
                        path, strays);
        free(path);
        free(entries[i]);
    }
    free(entries);
}
