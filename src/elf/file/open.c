/* Checks an ELF file's headers and keeps them, for as long as anything holds the file. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "elf/cursor.h"
#include "elf/file/state.h"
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

/* The first and last bytes. They usually hold every header, so opening takes two reads. */
struct edges {
    size_t size;
    int read_code; /* why a read beyond them failed, or 0 */
    uint8_t head[EDGE_BYTES];
    uint8_t tail[EDGE_BYTES];
};

static bool read_early(const struct elf_file *file, struct edges *edges, uint64_t offset, void *bytes, size_t count)
{
    if (!in_file(file, offset, count))
        return false;
    uint64_t tail_offset = file->size - edges->size;
    if (offset + count <= edges->size)
        memcpy(bytes, edges->head + offset, count);
    else if (offset >= tail_offset)
        memcpy(bytes, edges->tail + (offset - tail_offset), count);
    else if (edges->read_code || elf_file_read(file, offset, bytes, count) != 0) {
        edges->read_code = edges->read_code ? edges->read_code : errno;
        return false;
    }
    return true;
}

/* The copy is followed by a NUL. NULL with ENOMEM or ENOEXEC in errno. */
static void *copy_early(const struct elf_file *file, struct edges *edges, uint64_t offset, size_t count)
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

static int load_segments(struct elf_file *file, struct edges *edges, bool runs, struct error *error)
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
static int load_sections(struct elf_file *file, struct edges *edges, struct error *error)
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

static void find_build_id_in(struct elf_file *file, struct edges *edges, uint64_t offset, uint64_t size,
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

static void find_build_id(struct elf_file *file, struct edges *edges)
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

static int load(struct elf_file *file, bool runs, struct error *error)
{
    if (file->size < sizeof(file->header))
        return malformed(error, "too short for an ELF file");
    struct edges edges;
    edges.read_code = 0;
    edges.size = MIN(file->size, EDGE_BYTES);
    if (elf_file_read(file, 0, edges.head, edges.size) != 0 ||
        elf_file_read(file, file->size - edges.size, edges.tail, edges.size) != 0)
        return error_set_errno(error, errno, "cannot read the file");
    memcpy(&file->header, edges.head, sizeof(file->header));
    bool loaded = check_header(&file->header, runs, error) == 0 && load_segments(file, &edges, runs, error) == 0 &&
                  load_sections(file, &edges, error) == 0;
    if (loaded)
        find_build_id(file, &edges);
    /* A header that could not be read is neither damaged nor absent, and another try may get it. */
    if (edges.read_code)
        return error_set_errno(error, edges.read_code, "cannot read the file");
    file->identity = origin_identity(file, edges.head, edges.tail, edges.size);
    return loaded ? 0 : -1;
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
    free(file->segments);
    free(file->sections);
    free(file->section_names);
    free(file);
}
