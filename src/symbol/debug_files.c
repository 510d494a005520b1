#include "symbol/debug_files.h"

#include <limits.h>
#include <lzma.h>
#include <stdio.h>
#include <zlib.h>

#include "base/array.h"
#include "base/text.h"
#include "elf/read_buffer.h"
#include "elf/safe_open.h"

#define DEBUG_FOLDER "/usr/lib/debug"
#define RUN_BYTES (64 * KIB)
#define MAX_CHECKSUM_BYTES (1024 * MIB)
/* The decoder reserves the dictionary that `xz -9` asks for, but touches only as much as it writes. */
#define MAX_XZ_RESERVED_BYTES (80 * MIB)

/* A section that holds a file's name and then something to check the file by. */
struct link {
    uint8_t bytes[PATH_MAX];
    const char *name;
    struct cursor check;
};

struct root {
    int fd;
    bool is_foreign;    /* not the target's, which may therefore name nothing in it but installed debug files */
    bool holds_program; /* a foreign root in which files beside the program may be opened too */
};

static bool read_link(const struct elf_file *file, const char *section_name, struct link *link)
{
    struct elf_range section;
    if (!elf_file_section(file, section_name, &section) || section.size > sizeof(link->bytes) ||
        elf_file_read(file, section.offset, link->bytes, section.size) != 0)
        return false;
    link->check = cursor_over(link->bytes, section.size);
    link->name = cursor_string(&link->check);
    return link->name[0];
}

static int open_in(struct root root, const char *path, bool is_beside_program)
{
    if (!root.is_foreign || (text_starts_with(path, DEBUG_FOLDER "/") && !strstr(path, "/../")))
        return safe_open_in_root(root.fd, path, NULL);
    return is_beside_program && root.holds_program ? safe_open_without_links(root.fd, path, NULL) : -1;
}

/* Takes the descriptor, or -1. Where both have a build id, they must agree. */
static struct elf_file *open_candidate(int fd, const char *build_id, bool needs_build_id)
{
    struct elf_file *candidate = fd >= 0 ? elf_file_open_data(fd, NULL) : NULL;
    if (!candidate)
        return NULL;
    const char *own_id = elf_file_build_id(candidate);
    if (strcmp(own_id, build_id) == 0 || (!needs_build_id && (!own_id[0] || !build_id[0])))
        return candidate;
    elf_file_release(candidate);
    return NULL;
}

static struct elf_file *open_by_build_id(struct root root, const char *build_id)
{
    if (strlen(build_id) < 4)
        return NULL;
    char path[PATH_MAX];
    snprintf(path, sizeof(path), DEBUG_FOLDER "/.build-id/%.2s/%s.debug", build_id, build_id + 2);
    return open_candidate(open_in(root, path, false), build_id, true);
}

static bool is_same_file(const struct elf_file *a, const struct elf_file *b)
{
    struct elf_identity first = elf_file_identity(a);
    struct elf_identity second = elf_file_identity(b);
    return first.low == second.low && first.high == second.high;
}

static struct elf_file *open_by_link(struct root root, const struct elf_file *file, const char *path)
{
    static const struct {
        const char *before_folder;
        const char *after_folder;
    } places[] = {{"", ""}, {"", ".debug/"}, {DEBUG_FOLDER, ""}};
    struct link link;
    if (path[0] != '/' || !read_link(file, ".gnu_debuglink", &link))
        return NULL;
    for (size_t i = 0; i < ARRAY_LENGTH(places); i++) {
        char candidate_path[PATH_MAX];
        snprintf(candidate_path, sizeof(candidate_path), "%s%.*s%s%s", places[i].before_folder,
                 (int)(text_base_name(path) - path), path, places[i].after_folder, text_base_name(link.name));
        struct elf_file *candidate =
            open_candidate(open_in(root, candidate_path, !places[i].before_folder[0]), elf_file_build_id(file), false);
        if (candidate && !is_same_file(candidate, file))
            return candidate;
        elf_file_release(candidate);
    }
    return NULL;
}

static bool read_supplement_link(const struct elf_file *file, struct link *link, char id[ELF_BUILD_ID_BYTES])
{
    if (!read_link(file, ".gnu_debugaltlink", link) || !cursor_left(&link->check) ||
        cursor_left(&link->check) > ELF_BUILD_ID_BYTES / 2)
        return false;
    for (; cursor_left(&link->check); id += 2)
        snprintf(id, 3, "%02x", cursor_u8(&link->check));
    return true;
}

bool debug_files_supplement_id(const struct elf_file *file, char id[ELF_BUILD_ID_BYTES])
{
    struct link link;
    return read_supplement_link(file, &link, id);
}

static struct elf_file *open_supplement(struct root root, const struct elf_file *file, const char *program_path)
{
    struct link link;
    char id[ELF_BUILD_ID_BYTES];
    if (!read_supplement_link(file, &link, id))
        return NULL;
    struct elf_file *supplement = open_by_build_id(root, id);
    if (supplement || link.name[0] == '/')
        return supplement ? supplement : open_candidate(open_in(root, link.name, false), id, true);
    /* A relative name starts from the file with the DWARF, which lies beside the program or in the debug folder. */
    static const char *const prefixes[] = {"", DEBUG_FOLDER};
    for (size_t i = 0; i < ARRAY_LENGTH(prefixes) && !supplement; i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof(path), "%s%.*s%s", prefixes[i], (int)(text_base_name(program_path) - program_path),
                 program_path, link.name);
        supplement = open_candidate(open_in(root, path, false), id, true);
    }
    return supplement;
}

bool debug_files_has_dwarf(const struct elf_file *file)
{
    return elf_file_section_named(file, ".debug_info");
}

static void find_in(struct debug_files *found, const struct elf_file *file, const char *path, struct root root)
{
    if (root.fd < 0)
        return;
    if (!found->separate && !debug_files_has_dwarf(file)) {
        found->separate = open_by_build_id(root, elf_file_build_id(file));
        if (!found->separate)
            found->separate = open_by_link(root, file, path);
        found->unverified = found->separate && (!*elf_file_build_id(file) || !*elf_file_build_id(found->separate));
    }
    if (!found->supplement)
        found->supplement = open_supplement(root, found->separate ? found->separate : file, path);
}

void debug_files_find(struct debug_files *found, const struct elf_file *file, const char *path, int root_fd)
{
    find_in(found, file, path, (struct root){.fd = root_fd});
}

static bool lies_at(int root_fd, const char *path, const struct elf_file *file)
{
    struct stat found, own;
    return safe_status_in_root(root_fd, path, &found) == 0 && elf_file_status(file, &own) == 0 &&
           found.st_dev == own.st_dev && found.st_ino == own.st_ino;
}

void debug_files_find_installed(struct debug_files *found, const struct elf_file *file, const char *path, int root_fd)
{
    find_in(found, file, path,
            (struct root){.fd = root_fd, .is_foreign = true, .holds_program = lies_at(root_fd, path, file)});
}

static bool has_checksum(const struct elf_file *file, uint32_t wanted)
{
    uint64_t size = elf_file_size(file);
    if (size > MAX_CHECKSUM_BYTES)
        return false;
    struct read_buffer buffer = read_buffer_over(file, (struct elf_range){.size = size}, 0);
    uLong checksum = 0;
    uint64_t position = 0;
    for (struct cursor run; !(run = read_buffer_at(&buffer, position, RUN_BYTES)).failed; position += cursor_left(&run))
        checksum = crc32_z(checksum, run.at, cursor_left(&run));
    read_buffer_clear(&buffer);
    return position == size && checksum == wanted;
}

void debug_files_verify(struct debug_files *found, const struct elf_file *file)
{
    if (!found->unverified)
        return;
    found->unverified = false;
    struct link link;
    if (read_link(file, ".gnu_debuglink", &link)) {
        cursor_skip(&link.check, -(size_t)(link.check.at - link.bytes) & 3);
        uint32_t checksum = cursor_u32(&link.check);
        if (!link.check.failed && has_checksum(found->separate, checksum))
            return;
    }
    debug_files_release(found);
}

struct debug_files debug_files_hold(const struct debug_files *files)
{
    return (struct debug_files){elf_file_hold(files->separate), elf_file_hold(files->supplement), files->unverified};
}

void debug_files_release(struct debug_files *files)
{
    elf_file_release(files->separate);
    elf_file_release(files->supplement);
    *files = (struct debug_files){0};
}

struct elf_file *debug_files_open_embedded(const struct elf_file *file, size_t max_bytes, struct error *error)
{
    struct elf_range section;
    if (!elf_file_section(file, ".gnu_debugdata", &section)) {
        error_set_errno(error, ENOENT, "no .gnu_debugdata");
        return NULL;
    }
    struct read_buffer input = read_buffer_over(file, section, 0);
    ARRAY_OF(uint8_t) image = {0};
    lzma_stream stream = LZMA_STREAM_INIT;
    lzma_ret status = lzma_stream_decoder(&stream, MAX_XZ_RESERVED_BYTES, 0);
    while (status == LZMA_OK && image.count <= max_bytes && stream.total_in <= max_bytes &&
           array_reserve(&image, image.count + RUN_BYTES)) {
        if (!stream.avail_in) {
            struct cursor run = read_buffer_at(&input, stream.total_in, RUN_BYTES);
            stream.next_in = run.at;
            stream.avail_in = cursor_left(&run);
        }
        stream.next_out = image.items + image.count;
        stream.avail_out = RUN_BYTES;
        status = lzma_code(&stream, LZMA_RUN);
        image.count = stream.total_out;
    }
    lzma_end(&stream);
    read_buffer_clear(&input);
    struct elf_file *embedded = NULL;
    if (status == LZMA_STREAM_END && image.items)
        embedded = elf_file_from_memory(image.items, image.count, error);
    else
        error_set_errno(error, status == LZMA_OK ? E2BIG : ENOEXEC, "cannot unpack .gnu_debugdata");
    array_clear(&image);
    return embedded;
}
