#include "runtime/python/objects.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define MAX_CHARACTERS 1024

bool python_reader_read(struct python_reader *reader, uint64_t address, void *bytes, size_t count)
{
    if (!reader->reads_left || !address)
        return false;
    reader->reads_left--;
    return process_access_read(reader->access, address, bytes, count);
}

uint64_t python_reader_word(struct python_reader *reader, uint64_t address)
{
    uint64_t word;
    return python_reader_read(reader, address, &word, sizeof(word)) ? word : 0;
}

uint64_t python_reader_member(struct python_reader *reader, uint64_t object, uint64_t offset)
{
    return python_reader_word(reader, python_member(&reader->settings->layout, object, offset));
}

/* By name and not by address: a program that embeds Python may have its own copy of a type. */
static enum python_kind kind_of_type(struct python_reader *reader, uint64_t type)
{
    static const struct {
        uint64_t flag;
        enum python_kind kind;
    } families[] = {{1U << 26, PYTHON_TUPLE},
                    {1U << 27, PYTHON_BYTES},
                    {1U << 28, PYTHON_STRING},
                    {1U << 29, PYTHON_DICT},
                    {1U << 31, PYTHON_CLASS}};
    static const struct {
        const char *name;
        enum python_kind kind;
    } built_in[] = {{"code", PYTHON_CODE},           {"function", PYTHON_FUNCTION},
                    {"cell", PYTHON_WRAPPER},        {"staticmethod", PYTHON_WRAPPER},
                    {"classmethod", PYTHON_WRAPPER}, {"property", PYTHON_WRAPPER}};
    const uint64_t defined_at_run_time = 1U << 9;

    uint64_t flags = python_reader_member(reader, type, PYTHON_TYPE_FLAGS);
    for (size_t i = 0; i < ARRAY_LENGTH(families); i++) {
        if (flags & families[i].flag)
            return families[i].kind;
    }
    char name[16];
    if (flags & defined_at_run_time ||
        !python_reader_read(reader, python_reader_member(reader, type, PYTHON_TYPE_NAME), name, sizeof(name)))
        return PYTHON_OTHER;
    for (size_t i = 0; i < ARRAY_LENGTH(built_in); i++) {
        if (strncmp(name, built_in[i].name, sizeof(name)) == 0)
            return built_in[i].kind;
    }
    return PYTHON_OTHER;
}

enum python_kind python_reader_kind(struct python_reader *reader, uint64_t object)
{
    uint64_t type = object ? python_reader_member(reader, object, PYTHON_OBJECT_TYPE) : 0;
    if (!type)
        return PYTHON_OTHER;
    size_t slot = (type * 0x9e3779b97f4a7c15ULL >> 32) % ARRAY_LENGTH(reader->types);
    if (reader->types[slot].address != type) {
        reader->types[slot].address = type;
        reader->types[slot].kind = kind_of_type(reader, type);
    }
    return reader->types[slot].kind;
}

bool python_reader_string(struct python_reader *reader, uint64_t object, char *text, size_t text_bytes)
{
    enum {
        WIDTH_SHIFT = 2
    };
    const struct python_layout *layout = &reader->settings->layout;
    uint64_t head[PYTHON_STRING_STATE / 8 + 1];
    if (python_reader_kind(reader, object) != PYTHON_STRING ||
        !python_reader_read(reader, python_member(layout, object, 0), head, sizeof(head)))
        return false;
    uint64_t state = head[PYTHON_STRING_STATE / 8] >> layout->string_state_shift;
    size_t width = state >> WIDTH_SHIFT & 7;
    size_t count = MIN(head[PYTHON_OBJECT_SIZE / 8], MAX_CHARACTERS);
    /* An instance of a subclass has a pointer where the others have their text. */
    uint64_t address = !(state & PYTHON_STRING_COMPACT)
                           ? python_reader_word(reader, object + layout->other_text)
                           : object + (state & PYTHON_STRING_ASCII ? layout->ascii_text : layout->other_text);
    uint8_t units[MAX_CHARACTERS * 4];
    if ((width != 1 && width != 2 && width != 4) ||
        (count && !python_reader_read(reader, address, units, count * width)))
        return false;

    size_t length = 0;
    for (size_t i = 0, added = 1; i < count && added; i++, length += added) {
        uint32_t character = 0;
        memcpy(&character, units + i * width, width);
        added = text_put_character(character, text + length, text_bytes - 1 - length);
    }
    text[length] = '\0';
    return true;
}

uint8_t *python_reader_bytes(struct python_reader *reader, uint64_t object, size_t max_bytes, size_t *count)
{
    if (python_reader_kind(reader, object) != PYTHON_BYTES)
        return NULL;
    uint64_t size = python_reader_member(reader, object, PYTHON_OBJECT_SIZE);
    *count = MIN(size, max_bytes);
    uint8_t *bytes = malloc(*count + 1);
    if (bytes &&
        (!*count || python_reader_read(reader, python_member(&reader->settings->layout, object, PYTHON_BYTES_DATA),
                                       bytes, *count)))
        return bytes;
    free(bytes);
    return NULL;
}
