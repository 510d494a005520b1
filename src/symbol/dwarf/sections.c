#include "symbol/dwarf/sections.h"

#include <stdlib.h>
#include <zstd.h>

#include "symbol/dwarf/zlib_section.h"

#ifndef ELFCOMPRESS_ZSTD
#define ELFCOMPRESS_ZSTD 2
#endif

/* Offsets are kept in 32 bits. */
#define MAX_SECTION_BYTES UINT32_MAX
#define WALK_BYTES (1 * KIB)
/* A system call takes about as long as parsing this many bytes. */
#define READ_WORK 256

static const struct {
    const char *name;
    uint32_t ahead_bytes;
    uint32_t zlib_share; /* in 64ths of the memory */
} known_sections[SECTION_COUNT] = {
    [SECTION_INFO] = {".debug_info", 8 * KIB, 24},
    [SECTION_ABBREV] = {".debug_abbrev", 4 * KIB, 6},
    [SECTION_ARANGES] = {".debug_aranges", 16 * KIB, 0},
    [SECTION_LINE] = {".debug_line", 8 * KIB, 8},
    [SECTION_STR] = {".debug_str", 512, 6},
    [SECTION_LINE_STR] = {".debug_line_str", 512, 2},
    [SECTION_STR_OFFSETS] = {".debug_str_offsets", 1 * KIB, 2},
    [SECTION_ADDR] = {".debug_addr", 4 * KIB, 2},
    [SECTION_RANGES] = {".debug_ranges", 4 * KIB, 2},
    [SECTION_RNGLISTS] = {".debug_rnglists", 4 * KIB, 2},
};

static int read_section(const void *origin, uint64_t offset, void *bytes, size_t count)
{
    const struct section *section = origin;
    if (!allowance_spend(section->allowance, READ_WORK + count / 8))
        return -1;
    if (section->zlib)
        return zlib_section_read(section->zlib, offset, bytes, count);
    if (!section->unpacked)
        return elf_file_read(section->file, offset, bytes, count);
    memcpy(bytes, section->unpacked + offset, count);
    return 0;
}

static uint8_t *unpack_zstd(const struct elf_file *file, struct elf_range packed, uint64_t size)
{
    uint8_t *input = malloc(packed.size + 1);
    uint8_t *output = malloc(size + 1);
    bool unpacked = input && output && elf_file_read(file, packed.offset, input, packed.size) == 0 &&
                    ZSTD_decompress(output, size, input, packed.size) == size;
    free(input);
    if (unpacked)
        return output;
    free(output);
    return NULL;
}

/* Gives the unpacked size, or 0. */
static uint64_t open_compressed(struct sections *sections, enum section_id id, const Elf64_Shdr *header)
{
    struct section *section = &sections->all[id];
    struct allowance *allowance = sections->allowance;
    Elf64_Chdr compression;
    if (header->sh_size < sizeof(compression) ||
        elf_file_read(section->file, header->sh_offset, &compression, sizeof(compression)) != 0 ||
        compression.ch_size > MAX_SECTION_BYTES)
        return 0;
    struct elf_range packed = {0, header->sh_offset + sizeof(compression), header->sh_size - sizeof(compression)};
    size_t share = allowance->max_bytes / 64 * known_sections[id].zlib_share / (sections->is_supplement ? 4 : 1);
    if (compression.ch_type == ELFCOMPRESS_ZLIB)
        section->zlib = zlib_section_new(section->file, packed, compression.ch_size, share, allowance);
    else if (compression.ch_type == ELFCOMPRESS_ZSTD &&
             allowance_fits(allowance, sections_bytes(sections) + packed.size + compression.ch_size, 1))
        section->unpacked = unpack_zstd(section->file, packed, compression.ch_size);
    return section->zlib || section->unpacked ? compression.ch_size : 0;
}

void sections_open(struct sections *sections, const struct elf_file *file, struct allowance *allowance,
                   bool is_supplement)
{
    *sections = (struct sections){.allowance = allowance, .is_supplement = is_supplement};
    for (enum section_id id = 0; file && id < SECTION_COUNT; id++) {
        const Elf64_Shdr *header = elf_file_section_named(file, known_sections[id].name);
        if (!header)
            continue;
        struct section *section = &sections->all[id];
        section->file = file;
        section->allowance = allowance;
        struct elf_range range = {0};
        if (header->sh_flags & SHF_COMPRESSED)
            range.size = open_compressed(sections, id, header);
        else if (header->sh_size <= MAX_SECTION_BYTES)
            range = (struct elf_range){0, header->sh_offset, header->sh_size};
        else
            allowance->shed = true;
        section->buffer = (struct read_buffer){
            .read = read_section, .origin = section, .range = range, .ahead_bytes = known_sections[id].ahead_bytes};
    }
}

void sections_close(struct sections *sections)
{
    for (struct section *section = sections->all; section < sections->all + SECTION_COUNT; section++) {
        read_buffer_clear(&section->buffer);
        zlib_section_free(section->zlib);
        free(section->unpacked);
        *section = (struct section){0};
    }
}

void sections_rest(struct sections *sections)
{
    for (struct section *section = sections->all; section < sections->all + SECTION_COUNT; section++) {
        read_buffer_clear(&section->buffer);
        zlib_section_rest(section->zlib);
    }
}

size_t sections_bytes(const struct sections *sections)
{
    size_t bytes = 0;
    for (const struct section *section = sections->all; section < sections->all + SECTION_COUNT; section++)
        bytes += zlib_section_bytes(section->zlib) + (section->unpacked ? section->buffer.range.size : 0);
    return bytes;
}

struct section_walk section_walk_over(struct sections *sections, enum section_id id, uint64_t offset, uint64_t limit)
{
    return (struct section_walk){sections, id, MIN(limit, sections_size(sections, id)), offset, {0}};
}

bool section_walk_seek(struct section_walk *walk, uint64_t offset)
{
    size_t count = offset < walk->limit ? MIN(walk->limit - offset, WALK_BYTES) : 0;
    if (!allowance_spend(walk->sections->allowance, count))
        count = 0;
    walk->cursor = sections_at(walk->sections, walk->id, offset, count);
    walk->end_offset = offset + cursor_left(&walk->cursor);
    return !walk->cursor.failed;
}

uint64_t section_read_length(struct cursor *cursor, uint8_t *offset_bytes)
{
    uint64_t length = cursor_u32(cursor);
    *offset_bytes = length == UINT32_MAX ? 8 : 4;
    if (length == UINT32_MAX)
        length = cursor_u64(cursor);
    if (length > MAX_SECTION_BYTES)
        cursor_fail(cursor);
    return cursor->failed ? 0 : length;
}
