#include "symbol/dwarf/zlib_section.h"

#include <stdlib.h>
#include <zlib.h>

#include "elf/read_buffer.h"

#define BLOCK_BYTES (16 * KIB)
#define MAX_BLOCKS 64
#define MAX_CHECKPOINTS 32
#define MIN_CHECKPOINT_BLOCKS 24
/* zlib's window and tables. */
#define STATE_BYTES (40 * KIB)
/* Inflating a byte takes about twice as long as parsing one. */
#define INFLATE_WORK 2

struct block {
    uint64_t number;
    uint64_t last_use;
    uint8_t *bytes;
};

struct zlib_section {
    struct read_buffer input;
    uint64_t size;
    struct allowance *allowance;
    z_stream stream; /* at the edge of a block, if it has a state */
    uint64_t checkpoint_spacing;
    size_t checkpoint_count;
    z_stream checkpoints[MAX_CHECKPOINTS]; /* [i] is at (i + 1) * checkpoint_spacing */
    uint64_t uses;
    size_t max_blocks;
    struct block blocks[MAX_BLOCKS];
};

struct zlib_section *zlib_section_new(const struct elf_file *file, struct elf_range packed, uint64_t size,
                                      size_t max_bytes, struct allowance *allowance)
{
    struct zlib_section *section = calloc(1, sizeof(*section));
    if (!section)
        return NULL;
    section->input = read_buffer_over(file, packed, BLOCK_BYTES);
    section->size = size;
    section->allowance = allowance;
    size_t max_checkpoints = MIN(max_bytes / 2 / STATE_BYTES, MAX_CHECKPOINTS);
    uint64_t spacing_blocks = size / BLOCK_BYTES / (max_checkpoints + 1) + 1;
    section->checkpoint_spacing = MAX(spacing_blocks, MIN_CHECKPOINT_BLOCKS) * BLOCK_BYTES;
    section->max_blocks = MAX(MIN(max_bytes / 2 / BLOCK_BYTES, MAX_BLOCKS), 2);
    return section;
}

void zlib_section_rest(struct zlib_section *section)
{
    if (!section)
        return;
    inflateEnd(&section->stream);
    read_buffer_clear(&section->input);
}

void zlib_section_free(struct zlib_section *section)
{
    if (!section)
        return;
    zlib_section_rest(section);
    for (size_t i = 0; i < section->checkpoint_count; i++)
        inflateEnd(&section->checkpoints[i]);
    for (size_t i = 0; i < section->max_blocks; i++)
        free(section->blocks[i].bytes);
    free(section);
}

size_t zlib_section_bytes(const struct zlib_section *section)
{
    if (!section)
        return 0;
    size_t bytes = sizeof(*section) + section->checkpoint_count * STATE_BYTES;
    for (size_t i = 0; i < section->max_blocks; i++)
        bytes += section->blocks[i].bytes ? BLOCK_BYTES : 0;
    return bytes;
}

/* Puts the stream as near below the offset as it can get without inflating. */
static bool approach(struct zlib_section *section, uint64_t offset)
{
    z_stream *stream = &section->stream;
    size_t passed = MIN(offset / section->checkpoint_spacing, section->checkpoint_count);
    if (stream->state && stream->total_out <= offset && stream->total_out >= passed * section->checkpoint_spacing)
        return true;
    inflateEnd(stream);
    *stream = (z_stream){0};
    if ((passed ? inflateCopy(stream, &section->checkpoints[passed - 1]) : inflateInit(stream)) != Z_OK) {
        *stream = (z_stream){0};
        return false;
    }
    /* The checksum comes at the end, which is seldom reached. */
    inflateValidate(stream, 0);
    stream->avail_in = 0;
    return true;
}

static bool inflate_block(struct zlib_section *section, uint8_t *bytes)
{
    z_stream *stream = &section->stream;
    stream->next_out = bytes;
    stream->avail_out = (uInt)MIN(BLOCK_BYTES, section->size - stream->total_out);
    while (stream->avail_out) {
        if (!stream->avail_in) {
            struct cursor run = read_buffer_at(&section->input, stream->total_in, BLOCK_BYTES);
            stream->next_in = (Bytef *)run.at;
            stream->avail_in = (uInt)cursor_left(&run);
        }
        uLong before = stream->total_in + stream->total_out;
        int status = inflate(stream, Z_NO_FLUSH);
        if (!allowance_spend(section->allowance, INFLATE_WORK * (stream->total_in + stream->total_out - before)) ||
            (status != Z_OK && stream->avail_out))
            return false;
    }
    size_t next = section->checkpoint_count;
    if (next < MAX_CHECKPOINTS && stream->total_out == (next + 1) * section->checkpoint_spacing &&
        inflateCopy(&section->checkpoints[next], stream) == Z_OK)
        section->checkpoint_count++;
    return true;
}

static const uint8_t *find_block(struct zlib_section *section, uint64_t number)
{
    struct block *oldest = section->blocks;
    for (struct block *block = section->blocks; block < section->blocks + section->max_blocks; block++) {
        if (block->last_use && block->number == number) {
            block->last_use = ++section->uses;
            return block->bytes;
        }
        if (block->last_use < oldest->last_use)
            oldest = block;
    }
    oldest->last_use = 0;
    if ((!oldest->bytes && !(oldest->bytes = malloc(BLOCK_BYTES))) || !approach(section, number * BLOCK_BYTES))
        return NULL;
    while (section->stream.total_out <= number * BLOCK_BYTES) {
        if (!inflate_block(section, oldest->bytes)) {
            inflateEnd(&section->stream);
            return NULL;
        }
    }
    oldest->number = number;
    oldest->last_use = ++section->uses;
    return oldest->bytes;
}

int zlib_section_read(struct zlib_section *section, uint64_t offset, void *bytes, size_t count)
{
    if (offset > section->size || count > section->size - offset)
        return -1;
    for (size_t done = 0, part; done < count; done += part) {
        const uint8_t *block = find_block(section, (offset + done) / BLOCK_BYTES);
        if (!block)
            return -1;
        size_t within = (offset + done) % BLOCK_BYTES;
        part = MIN(count - done, BLOCK_BYTES - within);
        memcpy((uint8_t *)bytes + done, block + within, part);
    }
    return 0;
}
