#include "symbol/reply_check.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "symbol/line_cache.h"

/* These give 0 or a code for errno. */

static int list_strings(struct checked_reply *reply, const char *at, const char *end)
{
    if (!array_push(&reply->strings, (struct reply_string){0}))
        return ENOMEM;
    for (size_t length; at < end; at += length + 1) {
        length = strnlen(at, (size_t)(end - at));
        if (!length || at + length == end || !text_is_clean(at, length))
            return EBADMSG;
        if (!array_push(&reply->strings, (struct reply_string){at, length}))
            return ENOMEM;
    }
    return 0;
}

static bool is_string(const struct checked_reply *reply, uint32_t number, size_t max_bytes)
{
    return number < reply->strings.count && reply->strings.items[number].length <= max_bytes;
}

static int check_lines(const struct checked_reply *reply, size_t address_count, bool needs_functions)
{
    uint8_t *depths = calloc(address_count + 1, sizeof(*depths));
    if (!depths)
        return ENOMEM;
    bool is_sound = true;
    for (size_t i = 0; is_sound && i < reply->line_count; i++) {
        const struct symbol_reply_line *line = &reply->lines[i];
        uint32_t index = line->address_index;
        is_sound = index < address_count && (!depths[index] || line[-1].address_index == index) &&
                   ++depths[index] <= MAX_LINES_PER_ADDRESS && (line->function || !needs_functions) &&
                   is_string(reply, line->function, SYMBOL_REPLY_MAX_TEXT_BYTES) &&
                   is_string(reply, line->system_name, SYMBOL_REPLY_MAX_SYSTEM_NAME_BYTES) &&
                   is_string(reply, line->file, SYMBOL_REPLY_MAX_TEXT_BYTES);
    }
    free(depths);
    return is_sound ? 0 : EBADMSG;
}

static int check(struct checked_reply *reply, const void *bytes, size_t size, size_t address_count,
                 bool needs_functions)
{
    const struct symbol_reply_header *header = bytes;
    if (size < sizeof(*header) || size > SYMBOL_REPLY_MAX_BYTES || header->trouble & ~(unsigned)SYMBOL_TROUBLE_ALL ||
        header->line_count > (size - sizeof(*header)) / sizeof(*reply->lines))
        return EBADMSG;
    reply->kept_bytes = header->kept_bytes;
    reply->trouble = header->trouble;
    reply->lines = (const struct symbol_reply_line *)(header + 1);
    reply->line_count = header->line_count;
    int code = list_strings(reply, (const char *)(reply->lines + reply->line_count), (const char *)bytes + size);
    return code ? code : check_lines(reply, address_count, needs_functions);
}

int checked_reply_init(struct checked_reply *reply, const void *bytes, size_t size, size_t address_count,
                       bool needs_functions)
{
    *reply = (struct checked_reply){0};
    int code = check(reply, bytes, size, address_count, needs_functions);
    if (!code)
        return 0;
    checked_reply_clear(reply);
    errno = code;
    return -1;
}

void checked_reply_clear(struct checked_reply *reply)
{
    array_clear(&reply->strings);
    reply->line_count = 0;
}

void checked_reply_visit(const struct checked_reply *reply, code_visitor *visit, void *context)
{
    const struct reply_string *strings = reply->strings.items;
    struct code_line lines[MAX_LINES_PER_ADDRESS];
    for (size_t i = 0, count = 0; i < reply->line_count; i++) {
        const struct symbol_reply_line *line = &reply->lines[i];
        lines[count++] =
            (struct code_line){line->function ? strings[line->function].text : "", strings[line->system_name].text,
                               strings[line->file].text, line->line, line->start_line};
        if (i + 1 == reply->line_count || line[1].address_index != line->address_index) {
            visit(context, line->address_index, lines, count);
            count = 0;
        }
    }
}
