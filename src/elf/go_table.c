#include "elf/go_table.h"

#include <stdio.h>
#include <stdlib.h>

#include "elf/go_module.h"
#include "elf/read_buffer.h"
#include "model/function_name.h"

#define INDEX_ENTRY_BYTES 8
#define INLINE_INDEX_TABLE 2 /* runtime's PCDATA_InlTreeIndex */
#define INLINE_TREE_DATA 3   /* runtime's FUNCDATA_InlTree */
#define MAX_RECORD_BYTES 256
#define MAX_STEP_BYTES 16
#define MAX_NAME_BYTES (16 * KIB)
#define TEXT_BYTES 1024
/* For one call. The largest programs have a tenth of this in all. */
#define MAX_STEPS (128 * MIB)
#define NO_OFFSET UINT32_MAX

struct go_table {
    struct elf_file *file;
    struct go_module module;
};

/* runtime._func */
struct record {
    struct go_function function;
    uint32_t name;
    uint32_t sp_deltas;
    uint32_t files;
    uint32_t lines;
    uint32_t inline_indexes;
    uint32_t inline_tree;
    uint32_t first_unit_file;
    uint32_t start_line;
};

/* The buffers of one call. */
struct reader {
    const struct go_module *module;
    struct read_buffer index;
    struct read_buffer records;
    struct read_buffer names;
    struct read_buffer unit_files;
    struct read_buffer file_names;
    struct read_buffer pc_values;
    struct read_buffer function_data;
    uint64_t steps;
};

/* Runs through one of a function's tables of values by address. */
struct value_walk {
    uint64_t position;
    bool started;
    uint64_t start;
    uint64_t limit;
    int32_t value;
};

bool go_table_is_likely(const struct elf_file *file)
{
    return elf_file_section_named(file, ".gopclntab") || elf_file_section_named(file, ".go.buildinfo");
}

struct go_table *go_table_open(struct elf_file *file, struct error *error)
{
    if (!go_table_is_likely(file)) {
        error_set_errno(error, ENOENT, "no Go code");
        return NULL;
    }
    struct go_module module;
    if (go_module_find(file, &module, error) != 0)
        return NULL;
    struct go_table *table = malloc(sizeof(*table));
    if (table)
        *table = (struct go_table){elf_file_hold(file), module};
    else
        error_no_memory(error);
    return table;
}

void go_table_free(struct go_table *table)
{
    if (table)
        elf_file_release(table->file);
    free(table);
}

size_t go_table_bytes(const struct go_table *table)
{
    return table ? sizeof(*table) : 0;
}

struct elf_range go_table_code(const struct go_table *table)
{
    return (struct elf_range){table->module.text_start, 0, table->module.text_limit - table->module.text_start};
}

static struct reader reader_start(const struct go_table *table, size_t ahead_bytes)
{
    const struct go_module *module = &table->module;
    return (struct reader){
        .module = module,
        .index = read_buffer_over(table->file, module->functions, ahead_bytes),
        .records = read_buffer_over(table->file, module->functions, ahead_bytes),
        .names = read_buffer_over(table->file, module->names, ahead_bytes),
        .unit_files = read_buffer_over(table->file, module->unit_files, ahead_bytes),
        .file_names = read_buffer_over(table->file, module->file_names, ahead_bytes),
        .pc_values = read_buffer_over(table->file, module->pc_values, 1 * KIB),
        .function_data = read_buffer_over(table->file, module->function_data, ahead_bytes),
    };
}

static void reader_end(struct reader *reader)
{
    struct read_buffer *buffers[] = {&reader->index,        &reader->records,    &reader->names,
                                     &reader->unit_files,   &reader->file_names, &reader->pc_values,
                                     &reader->function_data};
    for (size_t i = 0; i < ARRAY_LENGTH(buffers); i++)
        read_buffer_clear(buffers[i]);
}

/* The last function that starts at or below the address, or the first. */
static uint64_t find_number(struct reader *reader, uint64_t address)
{
    uint64_t low = 1;
    for (uint64_t high = reader->module->function_count; low < high;) {
        uint64_t middle = low + (high - low) / 2;
        struct cursor entry = read_buffer_at(&reader->index, middle * INDEX_ENTRY_BYTES, sizeof(uint32_t));
        if (reader->module->text + cursor_u32(&entry) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low - 1;
}

/* Item `wanted` of the `count` words at the cursor, which it passes. */
static uint32_t pick_word(struct cursor *cursor, uint64_t count, size_t wanted, uint32_t otherwise)
{
    struct cursor words = cursor_take(cursor, count * sizeof(uint32_t));
    cursor_skip(&words, wanted * sizeof(uint32_t));
    uint32_t word = cursor_u32(&words);
    return words.failed ? otherwise : word;
}

static bool read_record(struct reader *reader, uint64_t number, struct record *record)
{
    struct cursor entry = read_buffer_at(&reader->index, number * INDEX_ENTRY_BYTES, INDEX_ENTRY_BYTES + 4);
    uint32_t start = cursor_u32(&entry);
    struct cursor cursor = read_buffer_at(&reader->records, cursor_u32(&entry), MAX_RECORD_BYTES);
    record->function.start = reader->module->text + start;
    record->function.limit = reader->module->text + cursor_u32(&entry);
    bool consistent = cursor_u32(&cursor) == start && record->function.start <= record->function.limit;
    record->name = cursor_u32(&cursor);
    cursor_skip(&cursor, 2 * sizeof(uint32_t)); /* argument size, deferreturn */
    record->sp_deltas = cursor_u32(&cursor);
    record->files = cursor_u32(&cursor);
    record->lines = cursor_u32(&cursor);
    uint32_t table_count = cursor_u32(&cursor);
    record->first_unit_file = cursor_u32(&cursor);
    record->start_line = reader->module->since_1_20 ? cursor_u32(&cursor) : 0;
    record->function.id = cursor_u8(&cursor);
    record->function.flags = cursor_u8(&cursor);
    cursor_skip(&cursor, 1);
    uint8_t data_count = cursor_u8(&cursor);
    consistent &= !entry.failed && !cursor.failed;
    record->inline_indexes = pick_word(&cursor, table_count, INLINE_INDEX_TABLE, 0);
    record->inline_tree = pick_word(&cursor, data_count, INLINE_TREE_DATA, NO_OFFSET);
    return consistent;
}

static struct value_walk value_walk_start(const struct record *record, uint32_t table)
{
    return (struct value_walk){.position = table, .limit = record->function.start, .value = -1};
}

static bool value_walk_next(struct reader *reader, struct value_walk *walk)
{
    if (!walk->position || ++reader->steps > MAX_STEPS)
        return false;
    struct cursor cursor = read_buffer_at(&reader->pc_values, walk->position, MAX_STEP_BYTES);
    size_t available = cursor_left(&cursor);
    uint32_t zigzag = (uint32_t)cursor_uleb(&cursor);
    if (!zigzag && walk->started)
        return false;
    walk->started = true;
    walk->value = (int32_t)((uint32_t)walk->value + (-(zigzag & 1) ^ zigzag >> 1));
    walk->start = walk->limit;
    walk->limit += (uint64_t)(uint32_t)cursor_uleb(&cursor) * reader->module->instruction_bytes;
    walk->position += available - cursor_left(&cursor);
    return !cursor.failed;
}

/* -1 where there is none. */
static int32_t value_at(struct reader *reader, const struct record *record, uint32_t table, uint64_t address)
{
    for (struct value_walk walk = value_walk_start(record, table); value_walk_next(reader, &walk);)
        if (address < walk.limit)
            return walk.value;
    return -1;
}

int go_table_visit_steps(const struct go_table *table, uint64_t start, uint64_t limit, go_step_visitor *visit,
                         void *context)
{
    struct reader reader = reader_start(table, 8 * KIB);
    int result = 0;
    for (uint64_t number = find_number(&reader, start); number < table->module.function_count; number++) {
        struct record record;
        if (!read_record(&reader, number, &record) || reader.steps > MAX_STEPS) {
            result = -1;
            break;
        }
        const struct go_function *function = &record.function;
        if (function->start >= limit)
            break;
        struct value_walk walk = value_walk_start(&record, function->limit > start ? record.sp_deltas : 0);
        while (walk.limit < function->limit && value_walk_next(&reader, &walk))
            if (walk.start < walk.limit)
                visit(context, function, &(struct go_step){walk.start, MIN(walk.limit, function->limit), walk.value});
    }
    reader_end(&reader);
    return result;
}

bool go_table_find_function(const struct go_table *table, const char *name, struct go_function *function)
{
    struct reader reader = reader_start(table, 32 * KIB);
    reader.names.ahead_bytes = 4 * KIB;
    size_t name_bytes = strlen(name) + 1;
    bool found = false;
    struct record record;
    for (uint64_t number = 0; number < table->module.function_count && read_record(&reader, number, &record);
         number++) {
        bool is_assembly = record.function.flags & GO_FUNCTION_ASSEMBLY;
        if (found && !is_assembly)
            continue;
        struct cursor text = read_buffer_at(&reader.names, record.name, name_bytes);
        if (cursor_left(&text) != name_bytes || memcmp(text.at, name, name_bytes) != 0)
            continue;
        found = true;
        *function = record.function;
        if (is_assembly)
            break;
    }
    reader_end(&reader);
    return found;
}

bool go_table_has_name(const struct go_table *table, bool (*matches)(const char *name))
{
    struct reader reader = reader_start(table, 32 * KIB);
    reader.names.ahead_bytes = 4 * KIB;
    bool found = false;
    struct record record;
    for (uint64_t number = 0; !found && number < table->module.function_count && read_record(&reader, number, &record);
         number++) {
        const char *name = read_buffer_string(&reader.names, record.name, TEXT_BYTES);
        found = name && matches(name);
    }
    reader_end(&reader);
    return found;
}

struct frame_texts {
    char function[TEXT_BYTES];
    char file[TEXT_BYTES];
};

static const char *copy_text(struct read_buffer *buffer, uint32_t position, char copy[TEXT_BYTES])
{
    const char *text = read_buffer_string(buffer, position, MAX_NAME_BYTES);
    if (!text || !text[0])
        return NULL;
    function_name_shorten(copy, TEXT_BYTES, text);
    return copy;
}

static const char *find_file(struct reader *reader, const struct record *record, uint64_t address, char *copy)
{
    int32_t number = value_at(reader, record, record->files, address);
    if (number < 0)
        return NULL;
    uint64_t position = ((uint64_t)record->first_unit_file + (uint64_t)number) * sizeof(uint32_t);
    struct cursor cursor = read_buffer_at(&reader->unit_files, position, sizeof(uint32_t));
    uint32_t name = cursor_u32(&cursor);
    return cursor.failed ? NULL : copy_text(&reader->file_names, name, copy);
}

/* runtime.inlinedCall */
struct inlined_call {
    uint32_t name;
    uint32_t parent_offset; /* of an instruction whose position is the call's */
    uint32_t start_line;
};

static bool find_inlined_call(struct reader *reader, const struct record *record, uint64_t address,
                              struct inlined_call *call)
{
    int32_t index = record->inline_tree == NO_OFFSET ? -1 : value_at(reader, record, record->inline_indexes, address);
    if (index < 0)
        return false;
    bool since_1_20 = reader->module->since_1_20;
    size_t bytes = since_1_20 ? 16 : 20;
    struct cursor cursor = read_buffer_at(&reader->function_data, record->inline_tree + (uint64_t)index * bytes, bytes);
    cursor_skip(&cursor, since_1_20 ? 4 : 12);
    call->name = cursor_u32(&cursor);
    call->parent_offset = cursor_u32(&cursor);
    call->start_line = since_1_20 ? cursor_u32(&cursor) : 0;
    return !cursor.failed && call->parent_offset < record->function.limit - record->function.start;
}

static size_t find_frames(struct reader *reader, const struct record *record, uint64_t address, struct go_frame *frames,
                          struct frame_texts *texts)
{
    for (size_t i = 0;; i++) {
        struct inlined_call call;
        bool inlined = i + 1 < GO_MAX_FRAMES && find_inlined_call(reader, record, address, &call);
        int32_t line = value_at(reader, record, record->lines, address);
        frames[i] = (struct go_frame){
            .function = copy_text(&reader->names, inlined ? call.name : record->name, texts[i].function),
            .file = find_file(reader, record, address, texts[i].file),
            .line = (uint32_t)line,
            .start_line = inlined ? call.start_line : record->start_line,
        };
        if (line < 0 || !frames[i].function)
            return 0;
        if (!inlined)
            return i + 1;
        address = record->function.start + call.parent_offset;
    }
}

static bool covers(const struct go_function *function, uint64_t address)
{
    return address >= function->start && address < function->limit;
}

void go_table_describe(const struct go_table *table, const uint64_t *addresses, size_t count, go_frame_visitor *visit,
                       void *context)
{
    struct reader reader = reader_start(table, 1 * KIB);
    struct frame_texts *texts = malloc(GO_MAX_FRAMES * sizeof(*texts));
    struct record record = {0};
    for (size_t i = 0; i < count; i++) {
        uint64_t address = addresses[i];
        bool is_go = address >= table->module.text_start && address < table->module.text_limit;
        if (is_go && !covers(&record.function, address) &&
            !read_record(&reader, find_number(&reader, address), &record))
            record = (struct record){0};
        struct go_frame frames[GO_MAX_FRAMES];
        bool known = texts && covers(&record.function, address);
        visit(context, i, frames, known ? find_frames(&reader, &record, address, frames, texts) : 0);
    }
    free(texts);
    reader_end(&reader);
}
