#include "deliver/folder_destination.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "deliver/batch_folder.h"

struct folder_destination {
    struct destination destination;
    char *path; /* absolute, since a host may change its working folder */
    size_t keep_batches;
};

static enum verdict write_batch(struct destination *destination, struct attempt *attempt)
{
    struct folder_destination *folder = CONTAINER_OF(destination, struct folder_destination, destination);
    /* Opened each time, so that a folder that was removed or rotated away comes back. */
    int fd = file_make_folder(AT_FDCWD, folder->path, 0777);
    char name[BATCH_FOLDER_NAME_BYTES];
    int result = fd < 0 ? error_set_errno(&attempt->error, errno, "cannot open the folder")
                        : batch_folder_write(fd, attempt->batch, name, sizeof(name), &attempt->error);
    if (result == 0 && folder->keep_batches)
        batch_folder_prune(fd, folder->keep_batches, name);
    file_close(&fd);
    return result == 0 ? VERDICT_ACCEPTED : VERDICT_UNAVAILABLE;
}

static void folder_free(struct destination *destination)
{
    struct folder_destination *folder = CONTAINER_OF(destination, struct folder_destination, destination);
    free(folder->path);
    free(folder);
}

struct destination *folder_destination_new(const char *path, size_t keep_batches, struct error *error)
{
    int fd = file_make_folder(AT_FDCWD, path, 0777);
    int result = fd < 0 ? error_set_errno(error, errno, "cannot create it") : batch_folder_prepare(fd, error);
    file_close(&fd);
    if (result < 0) {
        error_prefix(error, "output folder %s", path);
        return NULL;
    }
    struct folder_destination *folder = calloc(1, sizeof(*folder));
    if (!folder || !(folder->path = file_absolute_path(path))) {
        free(folder);
        error_no_memory(error);
        return NULL;
    }
    folder->destination = (struct destination){.is_local = true, .attempt = write_batch, .free = folder_free};
    folder->keep_batches = keep_batches;
    text_clean(folder->destination.name, sizeof(folder->destination.name), path, strlen(path));
    return &folder->destination;
}
