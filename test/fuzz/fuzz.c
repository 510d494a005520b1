#include "fuzz.h"

#include <elf.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/text.h"
#include "support/test.h"

#define MAX_SPOT_BYTES 48

extern const struct fuzz_target *__start_fuzz_targets[], *__stop_fuzz_targets[];

const struct fuzz_target *fuzz_target_at(size_t index)
{
    return __start_fuzz_targets + index < __stop_fuzz_targets ? __start_fuzz_targets[index] : NULL;
}

void fuzz_make_seeds(const struct fuzz_target *target, seed_taker *take)
{
    if (target->make_seeds)
        target->make_seeds(take);
    for (const char *const *text = target->texts; text && *text; text++)
        take(*text, strlen(*text));
}

/* One of the target's sections or its header, with equal chances for each section. */
static struct fuzz_spot choose_section(const struct fuzz_target *target, const uint8_t *bytes, size_t size,
                                       unsigned *seed)
{
    struct fuzz_spot chosen = {0, size};
    Elf64_Ehdr header;
    Elf64_Shdr names, section;
    if (size < sizeof(header))
        return chosen;
    memcpy(&header, bytes, sizeof(header));
    if (header.e_shoff > size || header.e_shnum > (size - header.e_shoff) / sizeof(section) ||
        header.e_shstrndx >= header.e_shnum)
        return chosen;
    memcpy(&names, bytes + header.e_shoff + header.e_shstrndx * sizeof(section), sizeof(names));
    for (size_t i = 0, matches = 0; i < header.e_shnum; i++) {
        size_t place = header.e_shoff + i * sizeof(section);
        memcpy(&section, bytes + place, sizeof(section));
        size_t name = names.sh_offset + section.sh_name;
        if (name >= size || !section.sh_size || section.sh_offset > size || section.sh_size > size - section.sh_offset)
            continue;
        for (const char *const *start = target->sections; *start; start++) {
            if (strlen(*start) <= size - name && memcmp(bytes + name, *start, strlen(*start)) == 0 &&
                rand_r(seed) % ++matches == 0)
                chosen = rand_r(seed) % 8 ? (struct fuzz_spot){section.sh_offset, section.sh_size}
                                          : (struct fuzz_spot){place, sizeof(section)};
        }
    }
    return rand_r(seed) % 16 ? chosen : (struct fuzz_spot){0, MIN(size, KIB)};
}

struct fuzz_spot fuzz_choose_spot(const struct fuzz_target *target, const uint8_t *bytes, size_t size, unsigned *seed)
{
    struct fuzz_spot part = target->sections ? choose_section(target, bytes, size, seed) : (struct fuzz_spot){0, size};
    size_t skipped = (size_t)rand_r(seed) % part.size, wanted = 1 + (size_t)rand_r(seed) % MAX_SPOT_BYTES;
    return (struct fuzz_spot){part.offset + skipped, MIN(part.size - skipped, wanted)};
}

void fuzz_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
    abort();
}

bool fuzz_succeeded(bool succeeded, const struct error *error)
{
    require(succeeded || error->text[0]);
    return succeeded;
}

void fuzz_read_text(const char *text)
{
    volatile size_t length UNUSED = text ? strlen(text) : 0;
}

void fuzz_require_clean(const char *text)
{
    require(text && text_is_clean(text, strlen(text)));
}

char *fuzz_text(const uint8_t *bytes, size_t size)
{
    char *text = strndup((const char *)bytes, size);
    require(text);
    return text;
}

int fuzz_file(const void *bytes, size_t size)
{
    int fd = memfd_create("input", MFD_CLOEXEC);
    require(fd >= 0 && file_write_all(fd, bytes, size) == 0);
    return fd;
}

static char *folder;

static void remove_folder(void)
{
    test_folder_remove(folder);
}

const char *fuzz_folder(void)
{
    if (!folder) {
        folder = test_folder_new();
        atexit(remove_folder);
    }
    return folder;
}
