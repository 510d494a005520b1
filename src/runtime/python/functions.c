#include "runtime/python/functions.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "runtime/python/lines.h"
#include "runtime/python/qualified_name.h"

#define MAX_LINE_TABLE_BYTES (64 * KIB)
#define MAX_READS 8192

static struct name_key key_of(const struct python_settings *settings, uint64_t code, uint32_t cookie)
{
    return (struct name_key){settings->serial << 32 | cookie, code};
}

/* A name's number is the minor version that its table of lines is from, or 0 if it has none. */
static uint32_t find_line(const struct cached_name *place, struct line_table table, const void *frame)
{
    struct python_lines lines = {place->number, place->first_line, table.bytes, table.size};
    return lines.minor ? python_line_at(&lines, ((const struct python_frame *)frame)->offset) : 0;
}

/* Sets all of the place but its line. Returns the table of lines, for the caller to free, or NULL. */
static uint8_t *read_code(struct python_reader *reader, struct runtime_walk *walk, const struct python_frame *frame,
                          struct cached_name *place, size_t *table_bytes)
{
    const struct python_layout *layout = &reader->settings->layout;
    if (python_read_code(walk, frame->code) != frame->cookie ||
        python_reader_kind(reader, frame->code) != PYTHON_CODE ||
        !python_reader_string(reader, python_field(walk, layout->code_name), place->function,
                              sizeof(place->function)) ||
        !python_reader_string(reader, python_field(walk, layout->code_file), place->file, sizeof(place->file)))
        return NULL;
    place->first_line = (uint32_t)python_field(walk, layout->code_first_line);
    place->number = reader->settings->minor;
    uint8_t *table =
        python_reader_bytes(reader, python_field(walk, layout->code_lines), MAX_LINE_TABLE_BYTES, table_bytes);
    /* The target has been running meanwhile. */
    if (python_read_code(walk, frame->code) == frame->cookie)
        return table;
    free(table);
    return NULL;
}

/* The search takes many reads, so its result is also kept under the code's content, for other processes. No cookie is
 * 0, so that realm is free. */
static void qualify(struct name_cache *names, struct python_reader *reader, const struct python_frame *frame,
                    struct cached_name *place, struct line_table table)
{
    uint64_t digest = XXH3_64bits_withSeed(table.bytes, table.size, place->first_line * 256UL + place->number);
    digest = XXH3_64bits_withSeed(place->file, strlen(place->file), digest);
    struct name_key key = {0, XXH3_64bits_withSeed(place->function, strlen(place->function), digest)};
    if (name_cache_find(names, key, place))
        return;
    python_qualify_name(reader, frame->code, frame->globals, place->function, sizeof(place->function));
    name_cache_put_lines(names, key, place, table);
}

bool python_functions_find(struct name_cache *names, struct runtime_walk *walk, const struct python_frame *frame,
                           struct cached_name *place)
{
    const struct python_settings *settings = python_settings_of(walk);
    struct name_key key = key_of(settings, frame->code, frame->cookie);
    if (name_cache_find_line(names, key, find_line, frame, place))
        return true;
    struct python_reader reader = {.access = walk->access, .settings = settings, .reads_left = MAX_READS};
    struct line_table table;
    uint8_t *bytes = read_code(&reader, walk, frame, place, &table.size);
    if (!bytes)
        return false;
    table.bytes = bytes;
    if (settings->minor < PYTHON_LIGHT_FRAMES_MINOR)
        qualify(names, &reader, frame, place, table);
    place->line = find_line(place, table, frame);
    name_cache_put_lines(names, key, place, table);
    free(bytes);
    return true;
}

void python_functions_take_note(struct name_cache *names, const struct python_settings *settings,
                                const struct python_note *note)
{
    struct cached_name place = {.first_line = note->first_line};
    snprintf(place.function, sizeof(place.function), "%.*s", (int)sizeof(note->function), note->function);
    snprintf(place.file, sizeof(place.file), "%.*s", (int)sizeof(note->file), note->file);
    name_cache_put(names, key_of(settings, note->code & ~PYTHON_WORD_FLAGS, note->cookie), &place);
}
