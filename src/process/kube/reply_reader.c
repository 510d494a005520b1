#include "process/kube/reply_reader.h"

#include <string.h>

#include "base/macros.h"

/* A pod's annotations may hold 256 KiB, and an escape takes six bytes for one. */
#define MAX_DOCUMENT_BYTES (2 * MIB)
/* Once parsed, even the shortest value takes about a hundred bytes. */
#define MAX_DOCUMENT_VALUES 16384
#define ESCAPE_BYTES 6

static void append(struct json_text *text, char byte)
{
    text->is_too_large = text->is_too_large || text->bytes.count == MAX_DOCUMENT_BYTES ||
                         text->values > MAX_DOCUMENT_VALUES || !array_push(&text->bytes, byte);
}

static bool ends_with(const struct json_text *text, const char *end)
{
    size_t length = strlen(end);
    return text->bytes.count >= length && memcmp(text->bytes.items + text->bytes.count - length, end, length) == 0;
}

static json_t *parse_and_clear(struct json_text *text)
{
    json_t *parsed =
        text->is_too_large || !text->bytes.count ? NULL : json_loadb(text->bytes.items, text->bytes.count, 0, NULL);
    array_clear(&text->bytes);
    *text = (struct json_text){0};
    return parsed;
}

static size_t document_depth(const struct reply_reader *reader)
{
    return reader->is_list ? 3 : 1;
}

/* Where a byte at the present depth belongs, or NULL if it is left out. */
static struct json_text *destination(struct reply_reader *reader)
{
    if (reader->hidden_depth)
        return NULL;
    if (reader->is_list && !reader->in_items)
        return &reader->envelope;
    return reader->depth >= document_depth(reader) ? &reader->document : NULL;
}

static void keep(struct reply_reader *reader, char byte)
{
    struct json_text *text = destination(reader);
    if (text) {
        text->values += byte == ',' && !reader->in_string;
        append(text, byte);
    }
}

static void read_in_string(struct reply_reader *reader, char byte)
{
    keep(reader, byte);
    bool is_escaped = reader->since_escape == 1;
    reader->since_escape = byte == '\\' && !is_escaped ? 1 : reader->since_escape + (reader->since_escape > 0);
    reader->in_string = byte != '"' || is_escaped;
    /* The server stores a NUL, and jansson refuses one. */
    struct json_text *text = destination(reader);
    if (reader->since_escape == ESCAPE_BYTES && text && ends_with(text, "\\u0000"))
        memcpy(text->bytes.items + text->bytes.count - 4, (char[]){'f', 'f', 'f', 'd'}, 4);
}

static void open_value(struct reply_reader *reader, char byte)
{
    bool is_unwanted = !reader->hidden_depth && (ends_with(&reader->document, "\"spec\":") ||
                                                 ends_with(&reader->document, "\"managedFields\":"));
    reader->depth++;
    keep(reader, byte);
    if (is_unwanted)
        reader->hidden_depth = reader->depth;
    reader->in_items |= reader->is_list && reader->depth == 2 && byte == '[';
}

static void close_value(struct reply_reader *reader, char byte)
{
    if (reader->depth == reader->hidden_depth)
        reader->hidden_depth = 0;
    reader->in_items &= reader->depth > 2;
    keep(reader, byte);
    if (reader->depth == document_depth(reader) && destination(reader) == &reader->document) {
        json_t *document = parse_and_clear(&reader->document);
        if (document)
            reader->take(reader->context, document);
        reader->skipped += !document;
        json_decref(document);
    }
    reader->depth -= reader->depth > 0;
}

void reply_reader_feed(struct reply_reader *reader, const char *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char byte = bytes[i];
        if (reader->in_string) {
            read_in_string(reader, byte);
        } else if (byte == '{' || byte == '[') {
            open_value(reader, byte);
        } else if (byte == '}' || byte == ']') {
            close_value(reader, byte);
        } else if (!strchr(" \t\r\n", byte)) {
            keep(reader, byte);
            reader->in_string = byte == '"';
        }
    }
}

json_t *reply_reader_finish(struct reply_reader *reader)
{
    array_clear(&reader->document.bytes);
    return parse_and_clear(&reader->envelope);
}
