/* Parses an ELF file's headers and its build id, and checks them again where they arrive. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "elf/file/state.h"
#include "elf/parser.h"

#if defined(__x86_64__)
#define HOST_MACHINE EM_X86_64
#elif defined(__aarch64__)
#define HOST_MACHINE EM_AARCH64
#else
#error "Quartet runs on x86-64 and arm64"
#endif

#define MAX_REASON_BYTES 128
#define MAX_SEGMENTS 256
#define MAX_SECTIONS 4096
#define MAX_SECTION_NAME_BYTES (256 * KIB)
#define MAX_NOTE_BYTES 2048

/* The first and last bytes. They usually hold every header, so opening takes two reads. */
struct edges {
    size_t size;
    int read_code; /* why a read beyond them failed, or 0 */
    uint8_t head[ELF_EDGE_BYTES];
    uint8_t tail[ELF_EDGE_BYTES];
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

static int check_segments(const struct elf_headers *headers, bool runs, struct error *error)
{
    bool loads = false;
    for (size_t i = 0; i < headers->segment_count; i++) {
        const Elf64_Phdr *segment = &headers->segments[i];
        if (segment->p_type != PT_LOAD)
            continue;
        if (segment->p_filesz > segment->p_memsz || segment->p_memsz > UINT64_MAX - segment->p_vaddr ||
            segment->p_filesz > UINT64_MAX - segment->p_offset)
            return malformed(error, "a segment has an impossible size");
        loads = true;
    }
    return loads || !runs ? 0 : malformed(error, "no loadable segment");
}

static int load_segments(const struct elf_file *file, struct elf_headers *headers, struct edges *edges, bool runs,
                         struct error *error)
{
    headers->segments = copy_early(file, edges, headers->header.e_phoff, headers->header.e_phnum * sizeof(Elf64_Phdr));
    if (!headers->segments)
        return errno == ENOMEM ? error_no_memory(error) : malformed(error, "the program headers are cut off");
    headers->segment_count = headers->header.e_phnum;
    return check_segments(headers, runs, error);
}

/* The loader ignores section headers, so a file with none or with damaged ones still runs, and is still opened. */
static int load_sections(const struct elf_file *file, struct elf_headers *headers, struct edges *edges,
                         struct error *error)
{
    const Elf64_Ehdr *header = &headers->header;
    if (header->e_shentsize != sizeof(Elf64_Shdr) || header->e_shnum > MAX_SECTIONS ||
        header->e_shstrndx >= header->e_shnum)
        return 0;
    headers->sections = copy_early(file, edges, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr));
    if (!headers->sections)
        return errno == ENOMEM ? error_no_memory(error) : 0;
    headers->section_count = header->e_shnum;
    const Elf64_Shdr *names = &headers->sections[header->e_shstrndx];
    if (names->sh_size > MAX_SECTION_NAME_BYTES)
        return 0;
    headers->section_names = copy_early(file, edges, names->sh_offset, names->sh_size);
    if (!headers->section_names)
        return errno == ENOMEM ? error_no_memory(error) : 0;
    headers->section_name_bytes = names->sh_size;
    return 0;
}

static void find_build_id_in(const struct elf_file *file, struct elf_headers *headers, struct edges *edges,
                             uint64_t offset, uint64_t size, uint64_t alignment)
{
    uint8_t bytes[MAX_NOTE_BYTES];
    size = MIN(size, sizeof(bytes));
    if (headers->build_id[0] || !read_early(file, edges, offset, bytes, size))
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
            for (char *text = headers->build_id; cursor_left(&id); text += 2)
                snprintf(text, 3, "%02x", cursor_u8(&id));
            return;
        }
        cursor_skip(&notes, -(size_t)(notes.at - bytes) & mask);
    }
}

static void find_build_id(const struct elf_file *file, struct elf_headers *headers, struct edges *edges)
{
    const Elf64_Shdr *section = elf_headers_section(headers, ".note.gnu.build-id");
    if (section && section->sh_type != SHT_NOBITS && in_file(file, section->sh_offset, section->sh_size))
        find_build_id_in(file, headers, edges, section->sh_offset, section->sh_size, section->sh_addralign);
    for (size_t i = 0; i < headers->segment_count; i++) {
        const Elf64_Phdr *segment = &headers->segments[i];
        if (segment->p_type == PT_NOTE)
            find_build_id_in(file, headers, edges, segment->p_offset, segment->p_filesz, segment->p_align);
    }
}

int elf_headers_parse(const struct elf_file *file, bool runs, struct elf_headers *headers, struct error *error)
{
    if (file->size < sizeof(headers->header))
        return malformed(error, "too short for an ELF file");
    struct edges edges;
    edges.read_code = 0;
    edges.size = MIN(file->size, ELF_EDGE_BYTES);
    if (elf_file_read(file, 0, edges.head, edges.size) != 0 ||
        elf_file_read(file, file->size - edges.size, edges.tail, edges.size) != 0)
        return error_set_errno(error, errno, "cannot read the file");
    memcpy(&headers->header, edges.head, sizeof(headers->header));
    bool loaded = check_header(&headers->header, runs, error) == 0 &&
                  load_segments(file, headers, &edges, runs, error) == 0 &&
                  load_sections(file, headers, &edges, error) == 0;
    if (loaded)
        find_build_id(file, headers, &edges);
    /* A header that could not be read is neither damaged nor absent, and another try may get it. */
    if (edges.read_code)
        return error_set_errno(error, edges.read_code, "cannot read the file");
    return loaded ? 0 : -1;
}

void elf_headers_clear(struct elf_headers *headers)
{
    free(headers->segments);
    free(headers->sections);
    free(headers->section_names);
    *headers = (struct elf_headers){0};
}

const Elf64_Shdr *elf_headers_section(const struct elf_headers *headers, const char *name)
{
    for (size_t i = 0; i < headers->section_count; i++) {
        size_t name_offset = headers->sections[i].sh_name;
        if (name_offset < headers->section_name_bytes && strcmp(headers->section_names + name_offset, name) == 0)
            return &headers->sections[i];
    }
    return NULL;
}

static void put_table(struct parser_buffer *reply, const void *items, size_t count, size_t item_bytes)
{
    parser_put_value(reply, uint32_t, (uint32_t)count);
    parser_put(reply, items, count * item_bytes);
}

/* Why the file is malformed, or "" and its headers. */
static int serve_headers(struct parser_job *job)
{
    struct elf_headers headers = {0};
    struct error error = {0};
    if (elf_headers_parse(job->files[0], cursor_u8(&job->input), &headers, &error) == 0) {
        parser_put_string(job->reply, "");
        parser_put(job->reply, &headers.header, sizeof(headers.header));
        put_table(job->reply, headers.segments, headers.segment_count, sizeof(Elf64_Phdr));
        put_table(job->reply, headers.sections, headers.section_count, sizeof(Elf64_Shdr));
        put_table(job->reply, headers.section_names, headers.section_name_bytes, 1);
        parser_put_string(job->reply, headers.build_id);
    } else if (error.code == ENOEXEC) {
        parser_put_string(job->reply, error.text);
    }
    elf_headers_clear(&headers);
    return error.code == ENOEXEC ? 0 : error.code;
}

struct loading {
    bool runs;
    struct elf_headers *headers;
    bool lacks_memory;
    char reason[MAX_REASON_BYTES];
};

/* The copy is followed by a NUL. */
static void *take_table(struct cursor *reply, struct loading *loading, size_t *count, size_t most, size_t item_bytes)
{
    size_t claimed = cursor_u32(reply);
    if (claimed > most)
        cursor_fail(reply);
    struct cursor table = cursor_take(reply, claimed * item_bytes);
    void *items = reply->failed ? NULL : calloc(1, claimed * item_bytes + 1);
    loading->lacks_memory |= !items && !reply->failed;
    *count = items ? claimed : 0;
    if (items)
        parser_take(&table, items, claimed * item_bytes);
    return items;
}

static bool accept_headers(struct cursor *reply, void *result)
{
    struct loading *loading = result;
    struct elf_headers *headers = loading->headers;
    const char *reason = cursor_string(reply);
    if (*reason)
        return (size_t)snprintf(loading->reason, sizeof(loading->reason), "%s", reason) < sizeof(loading->reason);
    parser_take(reply, &headers->header, sizeof(headers->header));
    headers->segments = take_table(reply, loading, &headers->segment_count, MAX_SEGMENTS, sizeof(Elf64_Phdr));
    headers->sections = take_table(reply, loading, &headers->section_count, MAX_SECTIONS, sizeof(Elf64_Shdr));
    headers->section_names = take_table(reply, loading, &headers->section_name_bytes, MAX_SECTION_NAME_BYTES, 1);
    /* It becomes part of paths and of URLs. */
    const char *id = cursor_string(reply);
    size_t digits = strspn(id, "0123456789abcdef");
    if (id[digits] || digits % 2 || digits >= sizeof(headers->build_id))
        return false;
    memcpy(headers->build_id, id, digits + 1);
    return loading->lacks_memory || (check_header(&headers->header, loading->runs, NULL) == 0 &&
                                     check_segments(headers, loading->runs, NULL) == 0);
}

PARSER_REQUEST(headers_request, .name = "ELF headers", .lane = PARSER_LANE_HEADERS,
               .deadline_ns = PARSER_USUAL_DEADLINE_NS, .max_reply_bytes = MIB, .serve = serve_headers,
               .accept = accept_headers, .precedes_headers = true);

int elf_headers_load(const struct elf_file *file, bool runs, struct elf_headers *headers, struct error *error)
{
    struct loading loading = {.runs = runs, .headers = headers};
    struct parser_call call = {.files = {file}, .input = &runs, .input_bytes = sizeof(runs), .result = &loading};
    if (parser_ask(&headers_request, &call) != 0)
        return error_set_errno(error, errno, "cannot have its headers parsed");
    if (loading.lacks_memory)
        return error_no_memory(error);
    return loading.reason[0] ? malformed(error, loading.reason) : 0;
}
