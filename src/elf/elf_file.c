#include "elf/elf_file.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "elf/cursor.h"
#include "elf/safe_file.h"

#if defined(__x86_64__)
#define HOST_MACHINE EM_X86_64
#elif defined(__aarch64__)
#define HOST_MACHINE EM_AARCH64
#else
#error "Quartet runs on x86-64 and arm64"
#endif

#define EDGE_BYTES 4096
#define MAX_SEGMENTS 256
#define MAX_SECTIONS 4096
#define MAX_SECTION_NAME_BYTES (256 * KIB)
#define MAX_NOTE_BYTES 2048

struct elf_file {
    atomic_uint references;
    int fd;
    bool may_stall;
    uint8_t *image; /* instead of a descriptor */
    uint64_t size;
    struct timespec modified;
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

/* The first and last bytes. They make the identity, and usually hold every header, so opening takes two reads. */
struct edges {
    size_t size;
    uint8_t head[EDGE_BYTES];
    uint8_t tail[EDGE_BYTES];
};

static bool in_file(const struct elf_file *file, uint64_t offset, uint64_t count)
{
    return offset <= file->size && count <= file->size - offset;
}

static bool read_early(const struct elf_file *file, const struct edges *edges, uint64_t offset, void *bytes,
                       size_t count)
{
    if (!in_file(file, offset, count))
        return false;
    uint64_t tail_offset = file->size - edges->size;
    if (offset + count <= edges->size)
        memcpy(bytes, edges->head + offset, count);
    else if (offset >= tail_offset)
        memcpy(bytes, edges->tail + (offset - tail_offset), count);
    else
        return elf_file_read(file, offset, bytes, count) == 0;
    return true;
}

/* The copy is followed by a NUL. NULL with ENOMEM or ENOEXEC in errno. */
static void *copy_early(const struct elf_file *file, const struct edges *edges, uint64_t offset, size_t count)
{
    void *bytes = calloc(1, count + 1);
    if (bytes && !read_early(file, edges, offset, bytes, count)) {
        free(bytes);
        errno = ENOEXEC;
        return NULL;
    }
    return bytes;
}

static int malformed(struct error *error, const char *reason)
{
    error_set(error, "%s", reason);
    if (error)
        error->code = ENOEXEC;
    return -1;
}

static int check_header(const Elf64_Ehdr *header, bool runs, struct error *error)
{
    if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
        return malformed(error, "not an ELF file");
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ident[EI_DATA] != ELFDATA2LSB)
        return malformed(error, "not a 64-bit little-endian ELF file");
    if (runs && header->e_machine != HOST_MACHINE)
        return malformed(error, "an ELF file for another machine");
    if (runs && header->e_type != ET_EXEC && header->e_type != ET_DYN)
        return malformed(error, "neither an executable nor a shared library");
    if (header->e_phnum && (header->e_phentsize != sizeof(Elf64_Phdr) || header->e_phnum > MAX_SEGMENTS))
        return malformed(error, "malformed program headers");
    return 0;
}

static int load_segments(struct elf_file *file, const struct edges *edges, bool runs, struct error *error)
{
    file->segments = copy_early(file, edges, file->header.e_phoff, file->header.e_phnum * sizeof(Elf64_Phdr));
    if (!file->segments)
        return errno == ENOMEM ? error_no_memory(error) : malformed(error, "the program headers are cut off");
    file->segment_count = file->header.e_phnum;
    bool loads = false;
    for (size_t i = 0; i < file->segment_count; i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        if (segment->p_type != PT_LOAD)
            continue;
        if (segment->p_filesz > segment->p_memsz || segment->p_memsz > UINT64_MAX - segment->p_vaddr ||
            segment->p_filesz > UINT64_MAX - segment->p_offset)
            return malformed(error, "a segment has an impossible size");
        loads = true;
    }
    return loads || !runs ? 0 : malformed(error, "no loadable segment");
}

/* The loader ignores section headers, so a file with none or with damaged ones still runs, and is still opened. */
static int load_sections(struct elf_file *file, const struct edges *edges, struct error *error)
{
    const Elf64_Ehdr *header = &file->header;
    if (header->e_shentsize != sizeof(Elf64_Shdr) || header->e_shnum > MAX_SECTIONS ||
        header->e_shstrndx >= header->e_shnum)
        return 0;
    file->sections = copy_early(file, edges, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr));
    if (!file->sections)
        return errno == ENOMEM ? error_no_memory(error) : 0;
    file->section_count = header->e_shnum;
    const Elf64_Shdr *names = &file->sections[header->e_shstrndx];
    if (names->sh_size > MAX_SECTION_NAME_BYTES)
        return 0;
    file->section_names = copy_early(file, edges, names->sh_offset, names->sh_size);
    if (!file->section_names)
        return errno == ENOMEM ? error_no_memory(error) : 0;
    file->section_name_bytes = names->sh_size;
    return 0;
}

static void find_build_id_in(struct elf_file *file, const struct edges *edges, uint64_t offset, uint64_t size,
                             uint64_t alignment)
{
    uint8_t bytes[MAX_NOTE_BYTES];
    size = MIN(size, sizeof(bytes));
    if (file->build_id[0] || !read_early(file, edges, offset, bytes, size))
        return;
    size_t mask = alignment == 8 ? 7 : 3;
    for (struct cursor notes = cursor_over(bytes, size); cursor_left(&notes);) {
        uint32_t name_bytes = cursor_u32(&notes);
        uint32_t id_bytes = cursor_u32(&notes);
        uint32_t type = cursor_u32(&notes);
        struct cursor name = cursor_take(&notes, name_bytes);
        cursor_skip(&notes, -(size_t)(notes.at - bytes) & mask);
        struct cursor id = cursor_take(&notes, id_bytes);
        if (type == NT_GNU_BUILD_ID && id_bytes <= ELF_BUILD_ID_BYTES / 2 && strcmp(cursor_string(&name), "GNU") == 0) {
            for (char *text = file->build_id; cursor_left(&id); text += 2)
                snprintf(text, 3, "%02x", cursor_u8(&id));
            return;
        }
        cursor_skip(&notes, -(size_t)(notes.at - bytes) & mask);
    }
}

static void find_build_id(struct elf_file *file, const struct edges *edges)
{
    const Elf64_Shdr *section = elf_file_section_named(file, ".note.gnu.build-id");
    if (section)
        find_build_id_in(file, edges, section->sh_offset, section->sh_size, section->sh_addralign);
    for (size_t i = 0; i < file->segment_count; i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        if (segment->p_type == PT_NOTE)
            find_build_id_in(file, edges, segment->p_offset, segment->p_filesz, segment->p_align);
    }
}

static struct elf_identity make_identity(const struct elf_file *file, const struct edges *edges)
{
    /* Two builds can differ in their middle alone. A build id tells them apart; failing that, the time must. */
    uint64_t version = file->build_id[0] ? XXH3_64bits(file->build_id, strlen(file->build_id))
                                         : XXH3_64bits(&file->modified, sizeof(file->modified));
    XXH128_hash_t parts[] = {
        XXH3_128bits(edges->head, edges->size),
        XXH3_128bits(edges->tail, edges->size),
        {file->size, version},
    };
    XXH128_hash_t hash = XXH3_128bits(parts, sizeof(parts));
    return (struct elf_identity){hash.low64, hash.high64};
}

static int load(struct elf_file *file, bool runs, struct error *error)
{
    if (file->size < sizeof(file->header))
        return malformed(error, "too short for an ELF file");
    struct edges edges;
    edges.size = MIN(file->size, EDGE_BYTES);
    if (elf_file_read(file, 0, edges.head, edges.size) != 0 ||
        elf_file_read(file, file->size - edges.size, edges.tail, edges.size) != 0)
        return error_set_errno(error, errno, "cannot read the file");
    memcpy(&file->header, edges.head, sizeof(file->header));
    if (check_header(&file->header, runs, error) != 0 || load_segments(file, &edges, runs, error) != 0 ||
        load_sections(file, &edges, error) != 0)
        return -1;
    find_build_id(file, &edges);
    file->identity = make_identity(file, &edges);
    return 0;
}

static struct elf_file *open_from(struct elf_file origin, bool runs, struct error *error)
{
    struct elf_file *file = malloc(sizeof(*file));
    if (!file) {
        safe_file_close(&origin.fd);
        free(origin.image);
        error_no_memory(error);
        return NULL;
    }
    *file = origin;
    atomic_init(&file->references, 1);
    if (load(file, runs, error) == 0)
        return file;
    elf_file_release(file);
    return NULL;
}

static struct elf_file *open_descriptor(int fd, bool runs, struct error *error)
{
    struct stat status;
    if (safe_file_status(fd, &status) != 0) {
        error_set_errno(error, errno, "cannot read the file");
        safe_file_close(&fd);
        return NULL;
    }
    return open_from((struct elf_file){.fd = fd,
                                       .may_stall = safe_file_may_stall(fd),
                                       .size = (uint64_t)status.st_size,
                                       .modified = status.st_mtim},
                     runs, error);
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
    return open_from((struct elf_file){.fd = -1, .image = image, .size = size}, true, error);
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
    safe_file_close(&file->fd);
    free(file->image);
    free(file->segments);
    free(file->sections);
    free(file->section_names);
    free(file);
}

struct elf_identity elf_file_identity(const struct elf_file *file)
{
    return file->identity;
}

const char *elf_file_build_id(const struct elf_file *file)
{
    return file->build_id;
}

uint64_t elf_file_entry(const struct elf_file *file)
{
    return file->header.e_entry;
}

uint16_t elf_file_machine(const struct elf_file *file)
{
    return file->header.e_machine;
}

uint64_t elf_file_size(const struct elf_file *file)
{
    return file->size;
}

int elf_file_fd(const struct elf_file *file)
{
    return file->fd;
}

size_t elf_file_bytes(const struct elf_file *file)
{
    return sizeof(*file) + (file->image ? file->size : 0) + file->segment_count * sizeof(Elf64_Phdr) +
           file->section_count * sizeof(Elf64_Shdr) + file->section_name_bytes;
}

/* The change time would not do: deleting or renaming the file moves it too. */
bool elf_file_changed(const struct elf_file *file)
{
    struct stat status;
    return !file->image &&
           (safe_file_status(file->fd, &status) != 0 || (uint64_t)status.st_size != file->size ||
            status.st_mtim.tv_sec != file->modified.tv_sec || status.st_mtim.tv_nsec != file->modified.tv_nsec);
}

const Elf64_Shdr *elf_file_section_header(const struct elf_file *file, size_t index)
{
    return index < file->section_count ? &file->sections[index] : NULL;
}

const Elf64_Shdr *elf_file_section_at(const struct elf_file *file, size_t index)
{
    const Elf64_Shdr *section = elf_file_section_header(file, index);
    return section && section->sh_type != SHT_NOBITS && in_file(file, section->sh_offset, section->sh_size) ? section
                                                                                                            : NULL;
}

const Elf64_Shdr *elf_file_section_named(const struct elf_file *file, const char *name)
{
    for (size_t i = 0; i < file->section_count; i++) {
        size_t name_offset = file->sections[i].sh_name;
        if (name_offset < file->section_name_bytes && strcmp(file->section_names + name_offset, name) == 0)
            return elf_file_section_at(file, i);
    }
    return NULL;
}

bool elf_file_section(const struct elf_file *file, const char *name, struct elf_range *range)
{
    const Elf64_Shdr *section = elf_file_section_named(file, name);
    if (section)
        *range = (struct elf_range){section->sh_addr, section->sh_offset, section->sh_size};
    return section;
}

const Elf64_Phdr *elf_file_segment_at(const struct elf_file *file, size_t index)
{
    return index < file->segment_count ? &file->segments[index] : NULL;
}

bool elf_file_segment(const struct elf_file *file, uint32_t type, struct elf_range *range)
{
    for (size_t i = 0; i < file->segment_count; i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        if (segment->p_type == type) {
            *range = (struct elf_range){segment->p_vaddr, segment->p_offset, segment->p_filesz};
            return true;
        }
    }
    return false;
}

struct elf_range elf_file_code(const struct elf_file *file)
{
    struct elf_range code = {.address = UINT64_MAX};
    uint64_t limit = 0;
    for (size_t i = 0; i < file->segment_count; i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        if (segment->p_vaddr < code.address)
            code = (struct elf_range){.address = segment->p_vaddr, .offset = segment->p_offset};
        limit = MAX(limit, segment->p_vaddr + segment->p_memsz);
    }
    return limit ? (struct elf_range){code.address, code.offset, limit - code.address} : (struct elf_range){0};
}

static const Elf64_Phdr *segment_covering(const struct elf_file *file, uint64_t address)
{
    for (size_t i = 0; i < file->segment_count; i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_memsz)
            return segment;
    }
    return NULL;
}

bool elf_file_covers(const struct elf_file *file, uint64_t address)
{
    return segment_covering(file, address);
}

bool elf_file_range_from(const struct elf_file *file, uint64_t address, struct elf_range *range)
{
    const Elf64_Phdr *segment = segment_covering(file, address);
    if (!segment)
        return false;
    uint64_t skipped = address - segment->p_vaddr;
    if (skipped >= segment->p_filesz || segment->p_offset + skipped >= file->size)
        return false;
    uint64_t offset = segment->p_offset + skipped;
    *range = (struct elf_range){address, offset, MIN(segment->p_filesz - skipped, file->size - offset)};
    return true;
}

bool elf_file_offset_of(const struct elf_file *file, uint64_t address, uint64_t *offset)
{
    struct elf_range range;
    if (!elf_file_range_from(file, address, &range))
        return false;
    *offset = range.offset;
    return true;
}

/* lld and mold let segments share a page of the file, so a mapping also holds the ends of its neighbours, which have
 * other biases. Its own segment is executable; among those, one that it maps exactly, or else the most of. */
bool elf_file_load_bias(const struct elf_file *file, uint64_t start, uint64_t size, uint64_t offset, uint64_t *bias)
{
    uint64_t page_mask = (uint64_t)getpagesize() - 1;
    uint64_t best_rank = 0;
    for (size_t i = 0; i < file->segment_count; i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        uint64_t segment_limit = segment->p_offset + segment->p_filesz;
        uint64_t first = MAX(offset, segment->p_offset);
        uint64_t limit = MIN(offset + size, segment_limit);
        if (segment->p_type != PT_LOAD || first >= limit)
            continue;
        bool executable = segment->p_flags & PF_X;
        bool exact =
            (segment->p_offset & ~page_mask) == offset && ((segment_limit + page_mask) & ~page_mask) == offset + size;
        uint64_t rank = (uint64_t)executable << 63 | (uint64_t)exact << 62 | MIN(limit - first, UINT64_MAX >> 2);
        if (rank > best_rank) {
            best_rank = rank;
            *bias = (start - offset) - (segment->p_vaddr - segment->p_offset);
        }
    }
    return best_rank != 0;
}

int elf_file_read(const struct elf_file *file, uint64_t offset, void *bytes, size_t count)
{
    if (!in_file(file, offset, count)) {
        errno = ENODATA;
        return -1;
    }
    if (file->image) {
        memcpy(bytes, file->image + offset, count);
        return 0;
    }
    if (safe_file_read(file->fd, file->may_stall, bytes, count, offset) != 0)
        return -1;
    /* Checked after the read, so that no byte of another build is ever returned. */
    if (elf_file_changed(file)) {
        errno = ESTALE;
        return -1;
    }
    return 0;
}

int elf_file_read_address(const struct elf_file *file, uint64_t address, void *bytes, size_t count)
{
    struct elf_range range;
    if (!elf_file_range_from(file, address, &range) || count > range.size) {
        errno = EFAULT;
        return -1;
    }
    return elf_file_read(file, range.offset, bytes, count);
}
