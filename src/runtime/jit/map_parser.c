#include "runtime/jit/map_parser.h"

#include <ctype.h>
#include <string.h>

#include "runtime/jit/v8_symbol.h"

#define JITDUMP_MAGIC 0x4a695444
#define JITDUMP_OWN_CLOCK 1
#define JITDUMP_CODE_LOAD 0
#define MAX_RUN_CODE_BYTES MIB

struct jitdump_header {
    uint32_t magic, version, size, machine, unused, pid;
    uint64_t time, flags;
};

/* The name follows, and then the code. */
struct jitdump_load {
    uint32_t kind, size;
    uint64_t time_ns;
    uint32_t pid, tid;
    uint64_t address, code_address, code_size, serial;
};

static bool take_hexadecimal(const char *line, size_t length, size_t *at, uint64_t *number)
{
    *at += length - *at > 2 && line[*at] == '0' && line[*at + 1] == 'x' ? 2 : 0;
    size_t first = *at;
    for (*number = 0; *at < length && isxdigit((unsigned char)line[*at]); ++*at)
        *number = *number << 4 | (uint64_t)(line[*at] <= '9' ? line[*at] - '0' : (line[*at] | 0x20) - 'a' + 10);
    size_t digits = *at - first;
    bool ends = *at < length && isblank((unsigned char)line[*at]);
    while (*at < length && isblank((unsigned char)line[*at]))
        ++*at;
    return ends && digits >= 1 && digits <= 16;
}

static void add_entry(struct map_table *table, const struct map_piece *piece, struct map_entry entry, size_t offset,
                      size_t length)
{
    char text[MAP_SYMBOL_MAX_BYTES + 1];
    length = MIN(length, MAP_SYMBOL_MAX_BYTES);
    memcpy(text, piece->bytes + offset, length);
    text[length] = '\0';
    bool has_symbol = text[0];
    struct code_line line = v8_symbol_parse(text);
    entry.text_offset = (uint16_t)(offset + (size_t)(line.function - text));
    entry.function_bytes = (uint16_t)strlen(line.function);
    entry.file_bytes = line.file ? (uint16_t)strlen(line.file) : 0;
    entry.is_anonymous = has_symbol && !entry.function_bytes;
    entry.line = line.line;
    table->entries[table->count++] = entry;
}

/* Modules are freed one by one, and a run loses its names as a whole. */
static void add_to_run(struct map_table *table, const struct map_piece *piece, struct map_entry entry, size_t start,
                       size_t limit)
{
    static const char module_start[] = "::codeHeader\n";
    struct map_entry *run = table->count ? &table->entries[table->count - 1] : NULL;
    if (run && run->start + run->size == entry.start && (uint64_t)run->size + entry.size <= MAX_RUN_CODE_BYTES &&
        limit - run->text_offset <= MAP_RUN_MAX_BYTES &&
        !memmem(piece->bytes + start, limit - start, module_start, strlen(module_start))) {
        run->size += entry.size;
        run->function_bytes = (uint16_t)(limit - run->text_offset);
    } else {
        entry.text_offset = (uint16_t)start;
        entry.function_bytes = (uint16_t)MIN(limit - start, MAP_RUN_MAX_BYTES);
        table->entries[table->count++] = entry;
    }
}

static void take_line(struct map_table *table, const struct map_piece *piece, size_t start, size_t end)
{
    const char *line = piece->bytes + start;
    size_t length = end - start, at = 0;
    uint64_t address, size;
    length -= length && line[length - 1] == '\r';
    if (!take_hexadecimal(line, length, &at, &address) || !take_hexadecimal(line, length, &at, &size) ||
        size > UINT32_MAX || at >= length)
        return;
    struct map_entry entry = {.start = address, .size = (uint32_t)size};
    if (piece->by_runs)
        add_to_run(table, piece, entry, start, end + 1);
    else
        add_entry(table, piece, entry, start + at, length - at);
}

static void take_lines(struct map_table *table, const struct map_piece *piece)
{
    const char *text = piece->bytes;
    size_t start = 0;
    for (const char *end; (end = memchr(text + start, '\n', piece->size - start)); start = (size_t)(end - text) + 1) {
        if (start || piece->place != MAP_IN_LONG_LINE)
            take_line(table, piece, start, (size_t)(end - text));
    }
    bool is_long = !start && (piece->place == MAP_IN_LONG_LINE || piece->size == MAP_PIECE_BYTES);
    table->place = is_long ? MAP_IN_LONG_LINE : MAP_AT_LINE;
    table->taken = is_long ? piece->size : start;
}

static void take_header(struct map_table *table, const struct map_piece *piece)
{
    struct jitdump_header header;
    if (piece->size < sizeof(header))
        return;
    memcpy(&header, piece->bytes, sizeof(header));
    if (header.magic != JITDUMP_MAGIC || header.size < sizeof(header))
        return;
    table->place = header.flags & JITDUMP_OWN_CLOCK ? MAP_AT_UNTIMED_RECORD : MAP_AT_RECORD;
    table->taken = header.size;
}

static void take_records(struct map_table *table, const struct map_piece *piece)
{
    uint64_t at = 0;
    while (at + offsetof(struct jitdump_load, pid) <= piece->size) {
        struct jitdump_load load = {0};
        memcpy(&load, piece->bytes + at, MIN(piece->size - at, sizeof(load)));
        if (load.size < offsetof(struct jitdump_load, pid))
            break;
        if (load.kind == JITDUMP_CODE_LOAD && load.size > sizeof(load) && load.code_size < load.size - sizeof(load)) {
            uint32_t name_bytes = load.size - (uint32_t)(sizeof(load) + load.code_size);
            if (at + sizeof(load) + MIN(name_bytes, MAP_PIECE_BYTES / 2) > piece->size)
                break;
            struct map_entry entry = {
                .start = load.code_address, .time_ns = load.time_ns, .size = (uint32_t)load.code_size};
            add_entry(table, piece, entry, at + sizeof(load), name_bytes);
        }
        at += load.size;
    }
    table->taken = at;
}

size_t map_parser_parse(const struct map_piece *piece, struct map_table *table)
{
    table->taken = table->count = 0;
    table->place = piece->place;
    if (piece->place == MAP_AT_LINE || piece->place == MAP_IN_LONG_LINE)
        take_lines(table, piece);
    else if (piece->place == MAP_AT_HEADER)
        take_header(table, piece);
    else
        take_records(table, piece);
    return sizeof(*table) + table->count * sizeof(*table->entries);
}
