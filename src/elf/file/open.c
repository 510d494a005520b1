/* Opens an ELF file and keeps its headers, for as long as anything holds it. */
#include <stdlib.h>
#include <string.h>

#include "elf/file/state.h"
#include "elf/safe_file.h"

static int load(struct elf_file *file, bool runs, struct error *error)
{
    uint8_t head[ELF_EDGE_BYTES], tail[ELF_EDGE_BYTES];
    size_t edge_bytes = MIN(file->size, ELF_EDGE_BYTES);
    if (elf_file_read(file, 0, head, edge_bytes) != 0 ||
        elf_file_read(file, file->size - edge_bytes, tail, edge_bytes) != 0)
        return error_set_errno(error, errno, "cannot read the file");
    file->unparsed_identity = origin_identity(file, head, tail, edge_bytes);
    if (elf_headers_load(file, runs, &file->headers, error) != 0)
        return -1;
    file->identity = origin_add_build_id(file->unparsed_identity, file->headers.build_id);
    return 0;
}

static struct elf_file *open_from(struct elf_file origin, bool runs, struct error *error)
{
    struct elf_file *file = malloc(sizeof(*file));
    if (!file) {
        safe_file_close(&origin.copy.fd);
        free(origin.image);
        error_no_memory(error);
        return NULL;
    }
    *file = origin;
    atomic_init(&file->references, 1);
    pthread_rwlock_init(&file->copy_lock, NULL);
    if (load(file, runs, error) == 0)
        return file;
    elf_file_release(file);
    return NULL;
}

static struct elf_file *open_descriptor(int fd, bool runs, struct error *error)
{
    struct elf_copy copy = {.fd = fd};
    if (safe_file_version(fd, &copy.version) != 0) {
        error_set_errno(error, errno, "cannot read the file");
        safe_file_close(&fd);
        return NULL;
    }
    copy.may_stall = safe_file_may_stall(fd);
    return open_from((struct elf_file){.copy = copy, .origin = origin_find(fd, &copy), .size = copy.version.size}, runs,
                     error);
}

struct elf_file *elf_file_open(int fd, struct error *error)
{
    return open_descriptor(fd, true, error);
}

struct elf_file *elf_file_open_data(int fd, struct error *error)
{
    return open_descriptor(fd, false, error);
}

struct elf_file *elf_file_from_memory(const void *bytes, size_t size, struct error *error)
{
    uint8_t *image = malloc(MAX(size, 1));
    if (!image) {
        error_no_memory(error);
        return NULL;
    }
    memcpy(image, bytes, size);
    return open_from((struct elf_file){.copy.fd = -1, .image = image, .size = size}, true, error);
}

struct elf_file *elf_file_new_lent(uint64_t size, lent_file_reader *read)
{
    struct elf_file *file = malloc(sizeof(*file));
    if (file)
        *file = (struct elf_file){
            .references = 1, .copy_lock = PTHREAD_RWLOCK_INITIALIZER, .copy.fd = -1, .read_lent = read, .size = size};
    return file;
}

struct elf_file *elf_file_hold(struct elf_file *file)
{
    if (file)
        atomic_fetch_add_explicit(&file->references, 1, memory_order_relaxed);
    return file;
}

void elf_file_release(struct elf_file *file)
{
    if (!file || atomic_fetch_sub_explicit(&file->references, 1, memory_order_acq_rel) != 1)
        return;
    safe_file_close(&file->copy.fd);
    pthread_rwlock_destroy(&file->copy_lock);
    free(file->image);
    elf_headers_clear(&file->headers);
    free(file);
}
