#include "symbol/debug_files.h"

#include <stdio.h>

#include "base/text.h"
#include "elf/parser.h"
#include "elf/safe_open.h"
#include "symbol/debug_links.h"

#define DEBUG_FOLDER "/usr/lib/debug"

struct root {
    int fd;
    bool is_foreign;    /* not the target's, which may therefore name nothing in it but installed debug files */
    bool holds_program; /* a foreign root in which files beside the program may be opened too */
    int *parser_code;   /* set if the parser fails on a file that is found */
};

static bool read_links(struct debug_files *found, const struct elf_file *file, struct debug_links *links)
{
    if (debug_links_read(file, links) == 0)
        return true;
    found->parser_code = errno;
    return false;
}

static int open_in(struct root root, const char *path, bool is_beside_program)
{
    if (!root.is_foreign || (text_starts_with(path, DEBUG_FOLDER "/") && !strstr(path, "/../")))
        return safe_open_in_root(root.fd, path, NULL);
    return is_beside_program && root.holds_program ? safe_open_without_links(root.fd, path, NULL) : -1;
}

/* Takes the descriptor, or -1. Where both have a build id, they must agree. */
static struct elf_file *open_candidate(struct root root, int fd, const char *build_id, bool needs_build_id)
{
    struct error error = {0};
    struct elf_file *candidate = fd >= 0 ? elf_file_open_data(fd, &error) : NULL;
    if (error.code == EAGAIN || error.code == PARSER_GAVE_UP)
        *root.parser_code = error.code;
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
    return open_candidate(root, open_in(root, path, false), build_id, true);
}

static bool is_same_file(const struct elf_file *a, const struct elf_file *b)
{
    struct elf_identity first = elf_file_identity(a);
    struct elf_identity second = elf_file_identity(b);
    return first.low == second.low && first.high == second.high;
}

static struct elf_file *open_by_link(struct root root, const struct elf_file *file, const char *path, const char *name)
{
    static const struct {
        const char *before_folder;
        const char *after_folder;
    } places[] = {{"", ""}, {"", ".debug/"}, {DEBUG_FOLDER, ""}};
    if (path[0] != '/' || !name[0])
        return NULL;
    for (size_t i = 0; i < ARRAY_LENGTH(places); i++) {
        char candidate_path[PATH_MAX];
        snprintf(candidate_path, sizeof(candidate_path), "%s%.*s%s%s", places[i].before_folder,
                 (int)(text_base_name(path) - path), path, places[i].after_folder, name);
        struct elf_file *candidate = open_candidate(root, open_in(root, candidate_path, !places[i].before_folder[0]),
                                                    elf_file_build_id(file), false);
        if (candidate && !is_same_file(candidate, file))
            return candidate;
        elf_file_release(candidate);
    }
    return NULL;
}

bool debug_files_supplement_id(const struct elf_file *file, char id[ELF_BUILD_ID_BYTES])
{
    struct debug_links links;
    debug_links_read(file, &links);
    memcpy(id, links.supplement_id, sizeof(links.supplement_id));
    return id[0];
}

static struct elf_file *open_supplement(struct root root, const struct debug_links *links, const char *program_path)
{
    const char *id = links->supplement_id, *name = links->supplement_path;
    if (!id[0])
        return NULL;
    struct elf_file *supplement = open_by_build_id(root, id);
    if (supplement || name[0] == '/')
        return supplement ? supplement : open_candidate(root, open_in(root, name, false), id, true);
    /* A relative name starts from the file with the DWARF, which lies beside the program or in the debug folder. */
    static const char *const prefixes[] = {"", DEBUG_FOLDER};
    for (size_t i = 0; i < ARRAY_LENGTH(prefixes) && !supplement; i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof(path), "%s%.*s%s", prefixes[i], (int)(text_base_name(program_path) - program_path),
                 program_path, name);
        supplement = open_candidate(root, open_in(root, path, false), id, true);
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
    root.parser_code = &found->parser_code;
    struct debug_links links;
    if (!found->separate && !debug_files_has_dwarf(file)) {
        found->separate = open_by_build_id(root, elf_file_build_id(file));
        if (!found->separate && elf_file_section_named(file, ".gnu_debuglink") && read_links(found, file, &links))
            found->separate = open_by_link(root, file, path, links.separate_name);
        found->unverified = found->separate && (!*elf_file_build_id(file) || !*elf_file_build_id(found->separate));
    }
    const struct elf_file *described = found->separate ? found->separate : file;
    if (!found->supplement && elf_file_section_named(described, ".gnu_debugaltlink") &&
        read_links(found, described, &links))
        found->supplement = open_supplement(root, &links, path);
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

void debug_files_verify(struct debug_files *found, const struct elf_file *file)
{
    if (!found->unverified)
        return;
    struct debug_links links;
    uint32_t checksum = 0;
    bool failed = debug_links_read(file, &links) != 0 ||
                  (links.has_checksum && debug_links_checksum(found->separate, &checksum) != 0);
    int code = failed ? errno : 0;
    if (code == EAGAIN || code == ENOMEM)
        return;
    found->unverified = false;
    if (failed || !links.has_checksum || checksum != links.checksum)
        debug_files_release(found);
    if (code == PARSER_GAVE_UP)
        found->parser_code = code;
}

struct debug_files debug_files_hold(const struct debug_files *files)
{
    return (struct debug_files){elf_file_hold(files->separate), elf_file_hold(files->supplement), files->unverified,
                                files->parser_code};
}

void debug_files_release(struct debug_files *files)
{
    elf_file_release(files->separate);
    elf_file_release(files->supplement);
    *files = (struct debug_files){0};
}
