#include "runtime/dotnet/metadata.h"

#include <string.h>

#include "runtime/dotnet/source_name.h"

#define MAX_SECTIONS 16
#define MAX_STREAMS 8
#define MAX_NESTING 8
#define TEXT_BYTES 256

enum table {
    TABLE_MODULE = 0x00,
    TABLE_TYPE = 0x02,
    TABLE_METHOD = 0x06,
    TABLE_NESTED_CLASS = 0x29,
    TABLE_COUNT = 64
};

/* A table's place depends on the widths of all before it. A column is a digit for so many bytes; s, g or b for an index
 * of the heap of strings, GUIDs or blobs; a capital for a row of `references`. */
static const char *const columns[TABLE_NESTED_CLASS + 1] = {
    "2sggg", "Rss", "4ssDFM", "F", "2sb",       "M", "422sbP", "P",         "22s", "TD",   "Qsb", "2Cb",   "AUb",  "Hb",
    "2Sb",   "24T", "4F",     "b", "TE",        "E", "2sD",    "TY",        "Y",   "2sb",  "2MZ", "TOO",   "s",    "b",
    "2WsN",  "4F",  "44",     "4", "422224bss", "4", "444",    "22224bssb", "4X",  "444X", "4sb", "44ssI", "44sI", "TT",
};

/* The tables that a column can refer to. Where there are several, its low bits say which. */
static const struct {
    uint8_t tag_bits;
    uint8_t count;
    uint8_t tables[22];
} references['Z' - 'A' + 1] = {
    ['T' - 'A'] = {0, 1, {0x02}},
    ['F' - 'A'] = {0, 1, {0x04}},
    ['M' - 'A'] = {0, 1, {0x06}},
    ['P' - 'A'] = {0, 1, {0x08}},
    ['E' - 'A'] = {0, 1, {0x14}},
    ['Y' - 'A'] = {0, 1, {0x17}},
    ['N' - 'A'] = {0, 1, {0x1a}},
    ['X' - 'A'] = {0, 1, {0x23}},
    ['D' - 'A'] = {2, 3, {0x02, 0x01, 0x1b}},                                                /* TypeDefOrRef */
    ['C' - 'A'] = {2, 3, {0x04, 0x08, 0x17}},                                                /* HasConstant */
    ['H' - 'A'] = {1, 2, {0x04, 0x08}},                                                      /* HasFieldMarshal */
    ['S' - 'A'] = {2, 3, {0x02, 0x06, 0x20}},                                                /* HasDeclSecurity */
    ['Q' - 'A'] = {3, 5, {0x02, 0x01, 0x1a, 0x06, 0x1b}},                                    /* MemberRefParent */
    ['Z' - 'A'] = {1, 2, {0x14, 0x17}},                                                      /* HasSemantics */
    ['O' - 'A'] = {1, 2, {0x06, 0x0a}},                                                      /* MethodDefOrRef */
    ['W' - 'A'] = {1, 2, {0x04, 0x06}},                                                      /* MemberForwarded */
    ['I' - 'A'] = {2, 3, {0x26, 0x23, 0x27}},                                                /* Implementation */
    ['U' - 'A'] = {3, 2, {0x06, 0x0a}},                                                      /* CustomAttributeType */
    ['R' - 'A'] = {2, 4, {0x00, 0x1a, 0x23, 0x01}},                                          /* ResolutionScope */
    ['A' - 'A'] = {5, 22, {0x06, 0x04, 0x01, 0x02, 0x08, 0x09, 0x0a, 0x00, 0x0e, 0x17, 0x14, /* HasCustomAttribute */
                           0x11, 0x1a, 0x1b, 0x20, 0x23, 0x26, 0x27, 0x28, 0x2a, 0x2c, 0x2b}},
};

struct metadata {
    struct dotnet_reader *reader;
    uint64_t strings;
    uint64_t wide_heaps;
    uint32_t row_counts[TABLE_COUNT];
    uint64_t tables[ARRAY_LENGTH(columns)];
};

static size_t column_bytes(const struct metadata *metadata, char column)
{
    if (column <= '9')
        return (size_t)(column - '0');
    if (column >= 'a')
        return metadata->wide_heaps & (column == 's' ? 1 : column == 'g' ? 2 : 4) ? 4 : 2;
    typeof(*references) *reference = &references[column - 'A'];
    for (size_t i = 0; i < reference->count; i++) {
        if (metadata->row_counts[reference->tables[i]] >> (16 - reference->tag_bits))
            return 4;
    }
    return 2;
}

/* Of the table's first columns, or of all. */
static size_t row_bytes(const struct metadata *metadata, size_t table, size_t column_count)
{
    size_t bytes = 0;
    for (size_t i = 0; i < column_count && columns[table][i]; i++)
        bytes += column_bytes(metadata, columns[table][i]);
    return bytes;
}

/* Rows count from 1. */
static uint64_t read_cell(const struct metadata *metadata, enum table table, uint64_t row, size_t column)
{
    metadata->reader->failed |= row - 1 >= metadata->row_counts[table];
    uint64_t address = metadata->tables[table] + (row - 1) * row_bytes(metadata, table, SIZE_MAX);
    return dotnet_read(metadata->reader, address + row_bytes(metadata, table, column),
                       column_bytes(metadata, columns[table][column]));
}

/* A text may end just before a page that cannot be read. */
static void read_text(struct dotnet_reader *reader, uint64_t address, char text[static TEXT_BYTES])
{
    size_t first = MIN(4096 - address % 4096, TEXT_BYTES - 1);
    memset(text, 0, TEXT_BYTES);
    reader->failed = reader->failed || !process_access_read(reader->access, address, text, first);
    if (!reader->failed && strlen(text) == first && first < TEXT_BYTES - 1)
        reader->failed = !process_access_read(reader->access, address + first, text + first, TEXT_BYTES - 1 - first);
}

static void read_text_cell(const struct metadata *metadata, enum table table, uint64_t row, size_t column,
                           char text[static TEXT_BYTES])
{
    read_text(metadata->reader, metadata->strings + read_cell(metadata, table, row, column), text);
}

struct image {
    uint64_t base;
    uint64_t header; /* the PE signature's address */
    bool is_mapped;  /* by sections; otherwise it lies as in its file */
};

static uint64_t address_in(struct dotnet_reader *reader, const struct image *image, uint64_t relative)
{
    if (image->is_mapped)
        return image->base + relative;
    uint64_t section = image->header + 24 + dotnet_read(reader, image->header + 20, 2);
    for (uint64_t left = MIN(dotnet_read(reader, image->header + 6, 2), MAX_SECTIONS); left--; section += 40) {
        uint64_t offset = relative - dotnet_read(reader, section + 12, 4);
        if (offset < dotnet_read(reader, section + 16, 4))
            return image->base + dotnet_read(reader, section + 20, 4) + offset;
    }
    reader->failed = true;
    return 0;
}

static uint64_t find_root(struct dotnet_reader *reader, uint64_t module)
{
    enum {
        PE32_MAGIC = 0x10b,
        CLI_DIRECTORY = 14,
        ROOT_MAGIC = 0x424a5342
    };
    const struct dotnet_layout *layout = reader->layout;
    uint64_t assembly = dotnet_read_pointer(reader, module + layout->module_assembly);
    uint64_t file = dotnet_read_pointer(reader, assembly + layout->assembly_image);
    uint64_t loaded = dotnet_read_pointer(reader, file + layout->image_layout);
    struct image image = {.base = dotnet_read_pointer(reader, loaded + layout->layout_base)};
    image.is_mapped = dotnet_read(reader, loaded + layout->layout_flags, 4) & 1;
    image.header = image.base + dotnet_read(reader, image.base + 0x3c, 4);
    uint64_t directories = image.header + 24 + (dotnet_read(reader, image.header + 24, 2) == PE32_MAGIC ? 96 : 112);
    uint64_t cli_header = address_in(reader, &image, dotnet_read(reader, directories + 8UL * CLI_DIRECTORY, 4));
    uint64_t root = address_in(reader, &image, dotnet_read(reader, cli_header + 8, 4));
    reader->failed |= dotnet_read(reader, root, 4) != ROOT_MAGIC;
    return root;
}

static void read_tables(struct metadata *metadata, uint64_t stream)
{
    struct dotnet_reader *reader = metadata->reader;
    metadata->wide_heaps = dotnet_read(reader, stream + 6, 1);
    uint64_t present = dotnet_read(reader, stream + 8, 8);
    uint32_t counts[TABLE_COUNT] = {0};
    size_t count_bytes = (size_t)__builtin_popcountll(present) * sizeof(*counts);
    reader->failed =
        reader->failed || !count_bytes || !process_access_read(reader->access, stream + 24, counts, count_bytes);
    for (size_t table = 0, taken = 0; table < TABLE_COUNT; table++)
        metadata->row_counts[table] = present >> table & 1 ? counts[taken++] : 0;
    uint64_t address = stream + 24 + count_bytes;
    for (size_t table = 0; table < ARRAY_LENGTH(columns); table++) {
        metadata->tables[table] = address;
        address += metadata->row_counts[table] * row_bytes(metadata, table, SIZE_MAX);
    }
}

static bool open_metadata(struct metadata *metadata, uint64_t module)
{
    struct dotnet_reader *reader = metadata->reader;
    uint64_t root = find_root(reader, module), tables = 0;
    uint64_t stream = root + 20 + dotnet_read(reader, root + 12, 4);
    for (uint64_t left = MIN(dotnet_read(reader, stream - 2, 2), MAX_STREAMS); left--;) {
        char name[TEXT_BYTES];
        read_text(reader, stream + 8, name);
        if (strcmp(name, "#~") == 0)
            tables = root + dotnet_read(reader, stream, 4);
        if (strcmp(name, "#Strings") == 0)
            metadata->strings = root + dotnet_read(reader, stream, 4);
        stream += 8 + (strlen(name) + 4) / 4 * 4;
    }
    reader->failed |= !tables || !metadata->strings;
    read_tables(metadata, tables);
    return !reader->failed;
}

/* The last row whose cell is at most the value, or 0. */
static uint64_t search_column(const struct metadata *metadata, enum table table, size_t column, uint64_t value)
{
    uint64_t low = 0, high = metadata->row_counts[table];
    while (low < high) {
        uint64_t middle = (low + high + 1) / 2;
        if (read_cell(metadata, table, middle, column) <= value)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

static uint64_t enclosing_type(const struct metadata *metadata, uint64_t type)
{
    uint64_t row = search_column(metadata, TABLE_NESTED_CLASS, 0, type);
    return row && read_cell(metadata, TABLE_NESTED_CLASS, row, 0) == type
               ? read_cell(metadata, TABLE_NESTED_CLASS, row, 1)
               : 0;
}

bool dotnet_read_name(struct dotnet_reader *reader, struct dotnet_method method, struct cached_name *name)
{
    enum {
        MODULE_NAME = 1,
        TYPE_NAME = 1,
        TYPE_NAMESPACE = 2,
        TYPE_FIRST_METHOD = 5,
        METHOD_NAME = 3
    };
    struct metadata metadata = {.reader = reader};
    if (!open_metadata(&metadata, method.module))
        return false;
    uint64_t types[MAX_NESTING] = {search_column(&metadata, TABLE_TYPE, TYPE_FIRST_METHOD, method.row)};
    size_t depth = 1;
    while (depth < MAX_NESTING && (types[depth] = enclosing_type(&metadata, types[depth - 1])))
        depth++;

    char text[TEXT_BYTES];
    struct source_name made = {.text = name->function, .text_bytes = sizeof(name->function)};
    read_text_cell(&metadata, TABLE_TYPE, types[depth - 1], TYPE_NAMESPACE, text);
    source_name_begin(&made, text);
    while (depth--) {
        read_text_cell(&metadata, TABLE_TYPE, types[depth], TYPE_NAME, text);
        source_name_add_type(&made, text);
    }
    read_text_cell(&metadata, TABLE_METHOD, method.row, METHOD_NAME, text);
    source_name_add_method(&made, text);
    read_text_cell(&metadata, TABLE_MODULE, 1, MODULE_NAME, name->file);
    return !reader->failed;
}
