/* The inside of an ELF file, for the files that implement elf_file.h. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#include "elf/elf_file.h"
#include "elf/safe_file.h"

struct elf_copy {
    int fd;
    bool may_stall;
    struct file_version version; /* when it was opened */
};

/* The inode that holds the bytes; see origin.c. */
struct file_origin {
    uint64_t device; /* 0 below an overlay */
    uint64_t inode;
    uint64_t born_ns;
    uint64_t changed_ns; /* only below an overlay */
    uint64_t modified_ns;
    uint64_t size;
};

struct elf_file {
    atomic_uint references;
    atomic_uint failed_reads;
    pthread_rwlock_t copy_lock;
    struct elf_copy copy;
    uint8_t *image; /* instead of a descriptor */
    uint64_t size;
    struct file_origin origin;
    struct elf_identity identity;
    Elf64_Ehdr header;
    Elf64_Phdr *segments;
    size_t segment_count;
    Elf64_Shdr *sections;
    size_t section_count;
    char *section_names;
    size_t section_name_bytes;
    char build_id[ELF_BUILD_ID_BYTES];
};

struct file_origin origin_find(int fd, const struct elf_copy *copy);
struct elf_identity origin_identity(const struct elf_file *file, const void *head, const void *tail, size_t edge_bytes);

static inline bool in_file(const struct elf_file *file, uint64_t offset, uint64_t count)
{
    return offset <= file->size && count <= file->size - offset;
}
