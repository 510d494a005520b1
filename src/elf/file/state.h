/* The inside of an ELF file, for the files that implement elf_file.h. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#include "elf/elf_file.h"
#include "elf/safe_file.h"
#include "model/coverage.h"

#define ELF_EDGE_BYTES 4096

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

struct elf_headers {
    Elf64_Ehdr header;
    Elf64_Phdr *segments;
    size_t segment_count;
    Elf64_Shdr *sections;
    size_t section_count;
    char *section_names;
    size_t section_name_bytes;
    char build_id[ELF_BUILD_ID_BYTES];
};

typedef int lent_file_reader(const struct elf_file *file, uint64_t offset, void *bytes, size_t count);

struct elf_file {
    atomic_uint references;
    atomic_uint failed_reads;
    atomic_uint unanswered;
    pthread_rwlock_t copy_lock;
    struct elf_copy copy;
    atomic_uint swaps;
    lent_file_reader *read_lent; /* in the parser's child, whose parent watches for changes */
    uint8_t *image;              /* instead of a descriptor */
    uint64_t size;
    struct file_origin origin;
    struct elf_identity unparsed_identity; /* without the build id */
    struct elf_identity identity;
    struct elf_headers headers;
    _Atomic uint64_t lacked_exports; /* see symbol_lookup.c */
    _Atomic(const struct coverage_gap *) *_Atomic gap_place;
};

struct file_origin origin_find(int fd, const struct elf_copy *copy);
struct elf_identity origin_identity(const struct elf_file *file, const void *head, const void *tail, size_t edge_bytes);
struct elf_identity origin_add_build_id(struct elf_identity identity, const char *build_id);

/* `runs` is false for a file such as debug information. The caller frees the headers, also on failure. */
int elf_headers_parse(const struct elf_file *file, bool runs, struct elf_headers *headers, struct error *error);
/* The same, through the parser. */
int elf_headers_load(const struct elf_file *file, bool runs, struct elf_headers *headers, struct error *error);
void elf_headers_clear(struct elf_headers *headers);
/* NULL if there is none; the section's bytes may be missing. */
const Elf64_Shdr *elf_headers_section(const struct elf_headers *headers, const char *name);

/* The descriptor to send to the parser's child, or -1 if it must not have one. It holds until the loan ends. */
int elf_file_begin_loan(const struct elf_file *file, unsigned *swaps);
void elf_file_end_loan(const struct elf_file *file);
/* The child's view of such a file, still without headers. */
struct elf_file *elf_file_new_lent(uint64_t size, lent_file_reader *read);

static inline bool in_file(const struct elf_file *file, uint64_t offset, uint64_t count)
{
    return offset <= file->size && count <= file->size - offset;
}
