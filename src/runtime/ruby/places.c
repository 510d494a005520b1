#include "runtime/ruby/places.h"

#include <xxhash.h>

/* Without the witness, which changes when the collector moves a class. */
static struct name_key key_of(const struct runtime_walk *walk, const struct ruby_frame *frame)
{
    uint64_t parts[] = {frame->method & RUBY_WORD_ADDRESS, frame->body, frame->method_cookie, frame->body_cookie};
    return (struct name_key){ruby_settings_of(walk)->serial, XXH3_64bits(parts, sizeof(parts))};
}

/* The pc is already past the instruction. YJIT stores none until a method calls another, so it may lie anywhere. */
static uint32_t find_line(const struct cached_name *place, struct line_table table, const void *frame)
{
    uint32_t offset = ((const struct ruby_frame *)frame)->pc - place->number;
    uint32_t line = ruby_line_at(table.bytes, table.size / sizeof(struct ruby_line), offset < 8 ? 0 : offset / 8 - 1);
    return line ? line : place->first_line;
}

bool ruby_places_find(struct name_cache *names, struct ruby_objects *objects, struct runtime_walk *walk,
                      const struct ruby_frame *frame, struct cached_name *place)
{
    struct name_key key = key_of(walk, frame);
    if (name_cache_find_line(names, key, find_line, frame, place))
        return true;
    ruby_lines lines = {0};
    bool is_read = ruby_method_read(objects, walk, frame, place, &lines);
    if (is_read) {
        struct line_table table = {lines.items, lines.count * sizeof(*lines.items)};
        place->line = find_line(place, table, frame);
        name_cache_put_lines(names, key, place, table);
    }
    array_clear(&lines);
    return is_read;
}
