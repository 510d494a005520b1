/* The public view of a batch. struct quartet_batch is never defined: a pointer to one is a struct batch's. */
#include <string.h>

#include "base/file.h"
#include "deliver/batch_folder.h"
#include "library/result.h"

static const struct batch *inside(const struct quartet_batch *batch)
{
    return (const struct batch *)batch;
}

struct quartet_batch *quartet_batch_hold(struct quartet_batch *batch)
{
    return (struct quartet_batch *)batch_hold((struct batch *)batch);
}

void quartet_batch_release(struct quartet_batch *batch)
{
    batch_release((struct batch *)batch);
}

uint64_t quartet_batch_seq(const struct quartet_batch *batch)
{
    return inside(batch)->seq;
}

uint64_t quartet_batch_start_ns(const struct quartet_batch *batch)
{
    return inside(batch)->start_ns;
}

uint64_t quartet_batch_end_ns(const struct quartet_batch *batch)
{
    return inside(batch)->end_ns;
}

static const void *give(struct blob blob, size_t *size)
{
    if (size)
        *size = blob.size;
    return blob.size ? blob.bytes : NULL;
}

const void *quartet_batch_profile(const struct quartet_batch *batch, const char *profile, size_t *size)
{
    for (int kind = 0; profile && kind < PROFILE_COUNT; kind++)
        if (strcmp(profile, profile_formats[kind].name) == 0)
            return give(inside(batch)->profiles[kind], size);
    return give((struct blob){0}, size);
}

const void *quartet_batch_manifest(const struct quartet_batch *batch, size_t *size)
{
    return give(inside(batch)->manifest, size);
}

int quartet_batch_write(const struct quartet_batch *batch, const char *folder, struct quartet_error *error)
{
    struct error cause;
    char name[BATCH_FOLDER_NAME_BYTES];
    int fd = file_make_folder(AT_FDCWD, folder, 0777);
    int status = fd < 0 ? error_set_errno(&cause, errno, "cannot create %s", folder)
                        : batch_folder_write(fd, inside(batch), name, sizeof(name), &cause);
    file_close(&fd);
    return result_of(status, &cause, error);
}
