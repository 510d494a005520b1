#include "runtime/python/qualified_name.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash_table.h"
#include "base/macros.h"
#include "runtime/runtime_symbols.h"

#define MAX_ITEMS 4096

/* Breadth first, so the set of objects that were met is also the queue. */
struct search {
    struct python_reader *reader;
    const struct python_layout *layout;
    uint64_t code;
    uint64_t file;
    const char *bare_name;
    struct hash_table met;
    char found[RUNTIME_NAME_MAX_BYTES];
};

static void meet(struct search *search, uint64_t object)
{
    if (object && search->met.count < 4UL * MAX_ITEMS)
        hash_table_insert(&search->met, &object, NULL);
}

/* A new array, or NULL. */
static uint64_t *read_words(struct search *search, uint64_t address, size_t count)
{
    uint64_t *words = count ? malloc(count * sizeof(*words)) : NULL;
    if (words && python_reader_read(search->reader, address, words, count * sizeof(*words)))
        return words;
    free(words);
    return NULL;
}

static uint64_t *read_tuple(struct search *search, uint64_t tuple, size_t *count)
{
    uint64_t size = tuple ? python_reader_word(search->reader, tuple + PYTHON_OBJECT_SIZE) : 0;
    *count = MIN(size, MAX_ITEMS);
    return read_words(search, tuple + PYTHON_OBJECT_SIZE + 8, *count);
}

/* The dictionaries of modules and classes keep their values beside their keys. */
static void meet_values(struct search *search, uint64_t dict)
{
    struct {
        uint64_t references, slots, lookup, usable, used;
    } keys;
    uint64_t address = python_reader_word(search->reader, dict + PYTHON_DICT_KEYS);
    if (!python_reader_read(search->reader, address, &keys, sizeof(keys)))
        return;
    uint64_t slot_bytes = keys.slots <= UINT8_MAX ? 1 : keys.slots <= UINT16_MAX ? 2 : 4;
    size_t count = MIN(keys.used, MAX_ITEMS);
    uint64_t *entries = read_words(search, address + sizeof(keys) + keys.slots * slot_bytes, 3 * count);
    /* From the end, since a module begins with what it imports. */
    for (size_t i = count; entries && i--;)
        meet(search, entries[3 * i + 2]);
    free(entries);
}

/* functools.wraps gives a wrapper the name of another function, which is not this code's. */
static bool take_name(struct search *search, uint64_t string)
{
    if (!python_reader_string(search->reader, string, search->found, sizeof(search->found)))
        return false;
    const char *dot = strrchr(search->found, '.');
    return strcmp(dot ? dot + 1 : search->found, search->bare_name) == 0;
}

static bool visit_function(struct search *search, uint64_t function)
{
    uint64_t code = python_reader_word(search->reader, function + search->layout->function_code);
    if (code == search->code)
        return take_name(search, python_reader_word(search->reader, function + search->layout->function_name));
    if (python_reader_word(search->reader, code + search->layout->code_file) == search->file)
        meet(search, code);
    /* A decorated function is in the closure of its wrapper. */
    size_t count;
    uint64_t *cells =
        read_tuple(search, python_reader_word(search->reader, function + search->layout->function_closure), &count);
    for (size_t i = 0; cells && i < count; i++)
        meet(search, cells[i]);
    free(cells);
    return false;
}

/* A nested function's name follows its code, or came before it if an earlier one is called the same. */
static bool visit_code(struct search *search, uint64_t code)
{
    size_t count;
    uint64_t *constants = read_tuple(search, python_reader_word(search->reader, code + PYTHON_CODE_CONSTANTS), &count);
    bool found = false;
    for (size_t i = 0; constants && i < count && !found; i++) {
        if (constants[i] != search->code && python_reader_kind(search->reader, constants[i]) == PYTHON_CODE)
            meet(search, constants[i]);
        for (size_t k = MIN(i + 2, count); constants[i] == search->code && !found && k--;)
            found = take_name(search, constants[k]) && strstr(search->found, ".<");
    }
    free(constants);
    return found;
}

static bool visit(struct search *search, uint64_t object)
{
    switch (python_reader_kind(search->reader, object)) {
    case PYTHON_FUNCTION:
        return visit_function(search, object);
    case PYTHON_CODE:
        return visit_code(search, object);
    case PYTHON_WRAPPER:
        meet(search, python_reader_word(search->reader, object + PYTHON_OBJECT_SIZE));
        return false;
    case PYTHON_CLASS:
        meet_values(search, python_reader_word(search->reader, object + PYTHON_TYPE_DICT));
        return false;
    default:
        return false;
    }
}

void python_qualify_name(struct python_reader *reader, uint64_t code, uint64_t globals, char *name, size_t name_bytes)
{
    if (strcmp(name, "<module>") == 0 || python_reader_kind(reader, globals) != PYTHON_DICT)
        return;
    const struct python_layout *layout = &reader->settings->layout;
    struct search search = {.reader = reader,
                            .layout = layout,
                            .code = code,
                            .file = python_reader_word(reader, code + layout->code_file),
                            .bare_name = name,
                            .met = HASH_SET_OF(uint64_t)};
    meet_values(&search, globals);
    bool found = false;
    for (size_t i = 0; !found && i < search.met.count && reader->reads_left; i++)
        found = visit(&search, *(const uint64_t *)hash_table_at(&search.met, i));
    if (found)
        snprintf(name, name_bytes, "%s", search.found);
    hash_table_clear(&search.met);
}
