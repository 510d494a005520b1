/* The DWARF sections of one file, read a piece at a time whether they are compressed or not. Not thread-safe. */
#pragma once

#include "elf/read_buffer.h"
#include "symbol/dwarf/allowance.h"

enum section_id {
    SECTION_INFO,
    SECTION_ABBREV,
    SECTION_ARANGES,
    SECTION_LINE,
    SECTION_STR,
    SECTION_LINE_STR,
    SECTION_STR_OFFSETS,
    SECTION_ADDR,
    SECTION_RANGES,
    SECTION_RNGLISTS,
    SECTION_COUNT,
};

struct section {
    struct read_buffer buffer; /* empty if the file lacks the section */
    const struct elf_file *file;
    struct allowance *allowance;
    struct zlib_section *zlib;
    uint8_t *unpacked; /* zstd cannot resume in the middle, so such a section is held whole */
};

/* Must not move while it is open. All zeros is a file without DWARF. */
struct sections {
    struct section all[SECTION_COUNT];
    struct allowance *allowance;
    bool is_supplement;
};

/* The file and the allowance must outlive the sections. */
void sections_open(struct sections *sections, const struct elf_file *file, struct allowance *allowance,
                   bool is_supplement);
void sections_close(struct sections *sections);
/* Frees what only speeds up a run of reads. */
void sections_rest(struct sections *sections);
size_t sections_bytes(const struct sections *sections);

static inline uint64_t sections_size(const struct sections *sections, enum section_id id)
{
    return sections->all[id].buffer.range.size;
}

/* Like read_buffer_at. */
static inline struct cursor sections_at(struct sections *sections, enum section_id id, uint64_t offset, size_t count)
{
    return read_buffer_at(&sections->all[id].buffer, offset, count);
}

/* Reads a run of small records of unknown total length. */
struct section_walk {
    struct sections *sections;
    enum section_id id;
    uint64_t limit;
    uint64_t end_offset; /* of the cursor's end */
    struct cursor cursor;
};

#define SECTION_RECORD_BYTES 64

struct section_walk section_walk_over(struct sections *sections, enum section_id id, uint64_t offset, uint64_t limit);

static inline uint64_t section_walk_offset(const struct section_walk *walk)
{
    return walk->end_offset - cursor_left(&walk->cursor);
}

bool section_walk_seek(struct section_walk *walk, uint64_t offset);

/* Call before each record of up to SECTION_RECORD_BYTES. False at the limit, and after any failure. */
static inline bool section_walk_next(struct section_walk *walk)
{
    return cursor_left(&walk->cursor) >= SECTION_RECORD_BYTES ||
           (!walk->cursor.failed && section_walk_seek(walk, section_walk_offset(walk)));
}

/* Reads the length that begins a unit or table, and gives the size of its offsets. */
uint64_t section_read_length(struct cursor *cursor, uint8_t *offset_bytes);
