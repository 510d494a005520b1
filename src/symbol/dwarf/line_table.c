#include "symbol/dwarf/line_table.h"

#include <dwarf.h>

#include "symbol/addresses.h"

#define MAX_PREFIX_BYTES 32

struct path_entry {
    struct value name;
    uint64_t folder;
};

struct path_list {
    ARRAY_OF(struct path_entry) entries;
};

struct line_table {
    const struct unit *unit;
    string_ticket build_folder;
    uint64_t program_offset;
    uint64_t limit;
    uint16_t version;
    uint8_t offset_bytes;
    uint8_t instruction_bytes;
    int8_t line_base;
    uint8_t line_range;
    uint8_t opcode_base;
    const uint8_t *operand_counts;
    struct path_list folders;
    struct path_list files;
    uint8_t header[]; /* what the members above point into */
};

struct machine {
    const uint64_t *addresses;
    size_t count;
    struct source_row *rows;
    uint64_t code_start;
    uint64_t address;
    struct source_row row;
    struct source_row previous_row; /* `found` within a sequence */
    bool discarded;
    size_t next; /* the first address at or above the previous row */
};

static bool add_path(const struct line_table *table, struct path_list *list, struct path_entry entry)
{
    return allowance_fits(table->unit->sections->allowance, array_bytes(&list->entries), 8) &&
           array_push(&list->entries, entry);
}

static bool parse_described_list(const struct line_table *table, struct cursor *cursor, struct path_list *list)
{
    uint8_t column_count = cursor_u8(cursor);
    struct cursor columns = *cursor;
    for (int i = 0; i < 2 * column_count; i++)
        cursor_uleb(cursor);
    for (uint64_t left = cursor_uleb(cursor); left && !cursor->failed; left--) {
        struct path_entry entry = {0};
        struct cursor column = columns;
        for (int i = 0; i < column_count; i++) {
            uint64_t content = cursor_uleb(&column);
            struct value value = value_read(cursor, cursor_uleb(&column), table->offset_bytes);
            if (content == DW_LNCT_path)
                entry.name = value;
            else if (content == DW_LNCT_directory_index)
                entry.folder = value.number;
        }
        if (!allowance_spend(table->unit->sections->allowance, 2 * column_count) || !add_path(table, list, entry))
            return false;
    }
    return !cursor->failed;
}

/* Before DWARF 5, both lists count from 1. */
static bool parse_plain_list(const struct line_table *table, struct cursor *cursor, struct path_list *list)
{
    struct path_entry entry = {0};
    while (add_path(table, list, entry)) {
        entry.name = value_read(cursor, DW_FORM_string, table->offset_bytes);
        if (!entry.name.text[0])
            return !cursor->failed;
        if (list == &table->files) {
            entry.folder = cursor_uleb(cursor);
            cursor_uleb(cursor); /* time */
            cursor_uleb(cursor); /* size */
        }
    }
    return false;
}

static bool parse_header(struct line_table *table, struct cursor cursor)
{
    table->instruction_bytes = cursor_u8(&cursor);
    cursor_skip(&cursor, table->version >= 4 ? 2 : 1);
    table->line_base = (int8_t)cursor_u8(&cursor);
    table->line_range = cursor_u8(&cursor);
    table->opcode_base = cursor_u8(&cursor);
    if (!table->line_range || !table->opcode_base)
        return false;
    table->operand_counts = cursor_take(&cursor, table->opcode_base - 1U).at;
    bool (*parse_list)(const struct line_table *, struct cursor *, struct path_list *) =
        table->version >= 5 ? parse_described_list : parse_plain_list;
    return parse_list(table, &cursor, &table->folders) && parse_list(table, &cursor, &table->files);
}

struct line_table *line_table_open(const struct unit *unit, uint64_t offset, string_ticket build_folder)
{
    struct line_table start = {.unit = unit, .build_folder = build_folder};
    struct cursor cursor = sections_at(unit->sections, SECTION_LINE, offset, MAX_PREFIX_BYTES);
    uint64_t end_offset = offset + cursor_left(&cursor);
    uint64_t length = section_read_length(&cursor, &start.offset_bytes);
    start.limit = end_offset - cursor_left(&cursor) + length;
    start.version = cursor_u16(&cursor);
    cursor_skip(&cursor, start.version >= 5 ? 2 : 0);
    uint64_t header_bytes = cursor_unsigned(&cursor, start.offset_bytes);
    uint64_t header_offset = end_offset - cursor_left(&cursor);
    start.program_offset = header_offset + header_bytes;
    if (cursor.failed || start.version < 2 || start.version > 5 || header_bytes > length ||
        !allowance_fits(unit->sections->allowance, header_bytes, 8) ||
        !allowance_spend(unit->sections->allowance, header_bytes))
        return NULL;
    cursor = sections_at(unit->sections, SECTION_LINE, header_offset, header_bytes);
    struct line_table *table = cursor.failed ? NULL : malloc(sizeof(*table) + cursor_left(&cursor));
    if (!table)
        return NULL;
    *table = start;
    memcpy(table->header, cursor.at, cursor_left(&cursor));
    if (parse_header(table, cursor_over(table->header, cursor_left(&cursor))))
        return table;
    line_table_free(table);
    return NULL;
}

void line_table_free(struct line_table *table)
{
    if (!table)
        return;
    array_clear(&table->folders.entries);
    array_clear(&table->files.entries);
    free(table);
}

/* A row holds up to the next, so each one settles the addresses that its predecessor covers. */
static size_t emit_row(struct machine *machine)
{
    if (!machine->previous_row.found) {
        machine->discarded = machine->address < machine->code_start || machine->address > INT64_MAX;
        machine->next = addresses_first_from(machine->addresses, machine->count, machine->address);
    }
    size_t first = machine->next;
    while (!machine->discarded && machine->next < machine->count &&
           machine->addresses[machine->next] < machine->address)
        machine->rows[machine->next++] = machine->previous_row;
    machine->previous_row = machine->row;
    return machine->next - first;
}

static void start_sequence(struct machine *machine)
{
    machine->address = 0;
    machine->row = (struct source_row){.file = 1, .line = 1, .found = true};
    machine->previous_row.found = false;
}

static void run_extended(struct machine *machine, struct section_walk *walk)
{
    uint64_t length = cursor_uleb(&walk->cursor);
    if (length > cursor_left(&walk->cursor)) {
        section_walk_seek(walk, section_walk_offset(walk) + MIN(length, walk->limit));
        return;
    }
    struct cursor operation = cursor_take(&walk->cursor, length);
    uint8_t opcode = cursor_u8(&operation);
    if (opcode == DW_LNE_set_address) {
        machine->address = cursor_u64(&operation);
    } else if (opcode == DW_LNE_end_sequence) {
        allowance_spend(walk->sections->allowance, emit_row(machine));
        start_sequence(machine);
    }
}

void line_table_find(const struct line_table *table, uint64_t code_start, const uint64_t *addresses, size_t count,
                     struct source_row *rows)
{
    struct machine machine = {.addresses = addresses, .count = count, .rows = rows, .code_start = code_start};
    start_sequence(&machine);
    struct sections *sections = table->unit->sections;
    struct section_walk walk = section_walk_over(sections, SECTION_LINE, table->program_offset, table->limit);
    for (struct cursor *program = &walk.cursor; section_walk_next(&walk);) {
        uint8_t opcode = cursor_u8(program);
        if (opcode >= table->opcode_base) {
            unsigned step = opcode - table->opcode_base;
            machine.address += (uint64_t)table->instruction_bytes * (step / table->line_range);
            machine.row.line += (uint32_t)table->line_base + step % table->line_range;
            allowance_spend(sections->allowance, emit_row(&machine));
        } else if (opcode == 0) {
            run_extended(&machine, &walk);
        } else if (opcode == DW_LNS_copy) {
            allowance_spend(sections->allowance, emit_row(&machine));
        } else if (opcode == DW_LNS_advance_pc) {
            machine.address += table->instruction_bytes * cursor_uleb(program);
        } else if (opcode == DW_LNS_advance_line) {
            machine.row.line += (uint32_t)cursor_sleb(program);
        } else if (opcode == DW_LNS_set_file) {
            machine.row.file = cursor_uleb(program);
        } else if (opcode == DW_LNS_const_add_pc) {
            machine.address += (uint64_t)table->instruction_bytes * ((255U - table->opcode_base) / table->line_range);
        } else if (opcode == DW_LNS_fixed_advance_pc) {
            machine.address += cursor_u16(program);
        } else {
            for (int i = 0; i < table->operand_counts[opcode - 1]; i++)
                cursor_uleb(program);
        }
    }
}

struct source_path line_table_path(const struct line_table *table, uint64_t file, struct string_set *strings)
{
    if (!table || file >= table->files.entries.count)
        return (struct source_path){0};
    const struct path_entry *entry = &table->files.entries.items[file];
    struct source_path path = {{table->build_folder, NO_TICKET, string_set_want(strings, table->unit, entry->name)}};
    /* Folder 0 is the build folder itself. */
    if (entry->folder && entry->folder < table->folders.entries.count)
        path.parts[1] = string_set_want(strings, table->unit, table->folders.entries.items[entry->folder].name);
    return path;
}
