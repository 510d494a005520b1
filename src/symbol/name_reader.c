#include "symbol/name_reader.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "elf/eh_frame.h"
#include "symbol/plt.h"
#include "symbol/symbol_search.h"

struct name_reader {
    struct elf_file *file;
    struct debug_files debug;
    struct elf_file *embedded;
    const char *module;
    size_t max_bytes;
    struct name_trouble trouble;
    struct eh_frame *frame;
    bool frame_tried;
    /* The function that .eh_frame gave last: the next address is often in it too. */
    uint64_t function_start;
    uint64_t function_limit;
};

/* One call of name_reader_describe. */
struct lookup {
    struct name_reader *reader;
    const uint64_t *addresses;
    struct symbol_search *symbols;
    code_visitor *visit;
    void *context;
};

struct name_reader *name_reader_new(struct elf_file *file, const struct debug_files *debug, const char *module,
                                    size_t max_bytes)
{
    struct name_reader *reader = malloc(sizeof(*reader));
    if (!reader)
        return NULL;
    *reader = (struct name_reader){
        .file = elf_file_hold(file), .debug = debug_files_hold(debug), .module = module, .max_bytes = max_bytes};
    struct error error;
    if (!debug->separate && !(reader->embedded = debug_files_open_embedded(file, max_bytes / 2, &error)))
        reader->trouble.shed = error.code == E2BIG;
    return reader;
}

void name_reader_free(struct name_reader *reader)
{
    if (!reader)
        return;
    eh_frame_free(reader->frame);
    elf_file_release(reader->embedded);
    debug_files_release(&reader->debug);
    elf_file_release(reader->file);
    free(reader);
}

size_t name_reader_bytes(const struct name_reader *reader)
{
    return sizeof(*reader) + eh_frame_bytes(reader->frame) + (reader->embedded ? elf_file_bytes(reader->embedded) : 0);
}

struct name_trouble name_reader_take_trouble(struct name_reader *reader)
{
    struct name_trouble trouble = reader->trouble;
    reader->trouble = (struct name_trouble){0};
    return trouble;
}

void name_without_symbol(const char *module, uint64_t start, char name[READABLE_NAME_BYTES])
{
    snprintf(name, READABLE_NAME_BYTES, "%.*s+0x%" PRIx64, READABLE_NAME_BYTES / 2, module, start);
}

static struct symbol_search *search_symbols(struct name_reader *reader, const uint64_t *addresses, size_t count,
                                            enum symbol_kind kind)
{
    struct symbol_search *search = symbol_search_new(addresses, count, kind, reader->max_bytes / 4);
    const struct elf_file *files[] = {reader->file, reader->debug.separate, reader->embedded};
    for (size_t i = 0; i < ARRAY_LENGTH(files); i++)
        if (files[i] && (!search || !symbol_search_add(search, files[i])))
            reader->trouble.shed = true;
    return search;
}

static void note_function(void *context, const struct eh_function *function)
{
    struct name_reader *reader = context;
    reader->function_start = function->start;
    reader->function_limit = function->limit;
}

static bool find_function_start(struct name_reader *reader, uint64_t address, uint64_t *start)
{
    if (!reader->frame_tried)
        reader->frame = eh_frame_open(reader->file);
    reader->frame_tried = true;
    if (reader->frame && (address < reader->function_start || address >= reader->function_limit))
        eh_frame_visit(reader->frame, address, address + 1, note_function, reader);
    bool found = address >= reader->function_start && address < reader->function_limit;
    *start = found ? reader->function_start : address;
    return found;
}

/* The symbol that the address is certain to belong to, or NULL. */
static const char *find_symbol(const struct lookup *lookup, size_t index)
{
    struct symbol_match match =
        lookup->symbols ? symbol_search_result(lookup->symbols, index) : (struct symbol_match){0};
    if (!match.name || !match.sizeless)
        return match.name;
    uint64_t start;
    bool has_frame = find_function_start(lookup->reader, lookup->addresses[index], &start);
    return match.start == start || (!has_frame && match.has_no_rival) ? match.name : NULL;
}

static bool name_plt_entry(struct name_reader *reader, uint64_t address, char name[READABLE_NAME_BYTES])
{
    struct plt_target target;
    if (!plt_find_target(reader->file, address, &target))
        return false;
    if (!target.name[0]) {
        struct symbol_search *search = search_symbols(reader, &target.resolver, 1, SYMBOL_FUNCTION);
        struct symbol_match match = search ? symbol_search_result(search, 0) : (struct symbol_match){0};
        if (match.name && match.start == target.resolver)
            snprintf(target.name, sizeof(target.name), "%s", match.name);
        else
            name_without_symbol(reader->module, target.resolver, target.name);
        symbol_search_free(search);
    }
    readable_name(target.name, name);
    memcpy(name + MIN(strlen(name), READABLE_NAME_BYTES - sizeof("@plt")), "@plt", sizeof("@plt"));
    return true;
}

static void describe_one(const struct lookup *lookup, size_t index)
{
    struct name_reader *reader = lookup->reader;
    uint64_t address = lookup->addresses[index];
    char name[READABLE_NAME_BYTES];
    struct code_line line = {.function = name};
    if (!name_plt_entry(reader, address, name)) {
        line.system_name = find_symbol(lookup, index);
        if (line.system_name) {
            readable_name(line.system_name, name);
        } else {
            find_function_start(reader, address, &address);
            name_without_symbol(reader->module, address, name);
        }
    }
    lookup->visit(lookup->context, index, &line, 1);
}

void name_reader_describe(struct name_reader *reader, const uint64_t *addresses, size_t count, code_visitor *visit,
                          void *context)
{
    struct lookup lookup = {reader, addresses, search_symbols(reader, addresses, count, SYMBOL_FUNCTION), visit,
                            context};
    for (size_t i = 0; i < count; i++)
        describe_one(&lookup, i);
    symbol_search_free(lookup.symbols);
}

void name_reader_name_variable(struct name_reader *reader, uint64_t address, char name[READABLE_NAME_BYTES])
{
    struct symbol_search *search = search_symbols(reader, &address, 1, SYMBOL_VARIABLE);
    const char *symbol = search ? symbol_search_result(search, 0).name : NULL;
    readable_name(symbol ? symbol : "", name);
    symbol_search_free(search);
    /* GCC numbers the static variables of functions. */
    char *dot = strrchr(name, '.');
    if (dot && dot != name && dot[1] && !dot[1 + strspn(dot + 1, "0123456789")])
        *dot = '\0';
}
