#include "symbol/dwarf/reader.h"

#include <dwarf.h>
#include <stdio.h>

#include "symbol/addresses.h"
#include "symbol/dwarf/function_set.h"
#include "symbol/dwarf/line_table.h"

/* For one call: a second or two. A file that needs more would need it in every window, so it gets no second chance. */
#define MAX_WORK (512 * (int64_t)MIB)
/* Addresses are looked up in groups of this many for each MiB, so that their names and scopes fit. */
#define GROUP_ADDRESSES_PER_MIB 256
#define NO_SCOPE UINT32_MAX

struct dwarf_reader {
    struct allowance allowance;
    struct sections main;
    struct sections supplement;
    struct unit_index main_index;
    struct unit_index supplement_index;
};

/* A function, or an inlined copy of one. */
struct scope {
    uint32_t parent;
    uint32_t depth; /* among the unit's entries */
    uint32_t function;
    uint32_t call_line;
    struct source_path call_file;
};

struct answer {
    uint32_t unit;
    uint32_t index;
    uint32_t scope; /* the innermost */
    uint32_t line;
    struct source_path file;
    bool has_row;
};

/* One group of addresses, ordered by unit. */
struct lookup {
    struct dwarf_reader *reader;
    size_t count;
    struct answer *answers;
    uint64_t *addresses;
    struct source_row *rows;
    struct string_set strings;
    struct function_set functions;
    ARRAY_OF(struct scope) scopes;
    char (*paths)[DWARF_PATH_BYTES];
    char (*names)[READABLE_NAME_BYTES];
};

/* The walk over one unit's entries, for its part of the lookup. */
struct walk {
    struct lookup *lookup;
    struct unit *unit;
    const struct line_table *lines;
    const uint64_t *addresses;
    struct answer *answers;
    size_t count;
    size_t placed; /* how many addresses have a function */
    uint64_t offset;
    struct entry entry;
    uint32_t depth;
    uint32_t entry_scope; /* made once the entry covers an address */
    bool entry_covers;
};

struct dwarf_reader *dwarf_reader_new(const struct elf_file *file, const struct elf_file *supplement,
                                      uint64_t code_start, size_t max_bytes)
{
    struct dwarf_reader *reader = calloc(1, sizeof(*reader));
    if (!reader)
        return NULL;
    reader->allowance = (struct allowance){.max_bytes = max_bytes, .work_left = MAX_WORK};
    sections_open(&reader->main, file, &reader->allowance, false);
    sections_open(&reader->supplement, supplement, &reader->allowance, true);
    reader->main_index = (struct unit_index){.sections = &reader->main, .code_start = MAX(code_start, 2)};
    reader->supplement_index = (struct unit_index){.sections = &reader->supplement};
    return reader;
}

void dwarf_reader_free(struct dwarf_reader *reader)
{
    if (!reader)
        return;
    unit_index_clear(&reader->main_index);
    unit_index_clear(&reader->supplement_index);
    sections_close(&reader->main);
    sections_close(&reader->supplement);
    free(reader);
}

size_t dwarf_reader_bytes(const struct dwarf_reader *reader)
{
    return reader ? sizeof(*reader) + sections_bytes(&reader->main) + sections_bytes(&reader->supplement) +
                        unit_index_bytes(&reader->main_index) + unit_index_bytes(&reader->supplement_index)
                  : 0;
}

static uint32_t make_scope(struct walk *walk, uint32_t parent)
{
    struct lookup *lookup = walk->lookup;
    if (walk->entry_scope != NO_SCOPE && lookup->scopes.items[walk->entry_scope].parent == parent)
        return walk->entry_scope;
    struct scope scope = {.parent = parent,
                          .depth = walk->depth,
                          .function = function_set_add(&lookup->functions, walk->unit, walk->offset, &walk->entry)};
    if (parent != NO_SCOPE) {
        scope.call_line = (uint32_t)entry_number(&walk->entry, FIELD_CALL_LINE);
        scope.call_file = line_table_path(walk->lines, entry_number(&walk->entry, FIELD_CALL_FILE), &lookup->strings);
    }
    if (!allowance_fits(&lookup->reader->allowance, array_bytes(&lookup->scopes), 4) ||
        !array_push(&lookup->scopes, scope))
        return parent;
    return walk->entry_scope = (uint32_t)lookup->scopes.count - 1;
}

static void enter_range(void *context, uint64_t start, uint64_t limit)
{
    struct walk *walk = context;
    struct lookup *lookup = walk->lookup;
    if (start < lookup->reader->main_index.code_start)
        return;
    size_t i = addresses_first_from(walk->addresses, walk->count, start);
    for (; i < walk->count && walk->addresses[i] < limit && allowance_spend(&lookup->reader->allowance, 8); i++) {
        struct answer *answer = &walk->answers[i];
        bool is_inlined = walk->entry.tag == DW_TAG_inlined_subroutine;
        uint32_t parent = is_inlined ? answer->scope : NO_SCOPE;
        while (parent != NO_SCOPE && lookup->scopes.items[parent].depth >= walk->depth)
            parent = lookup->scopes.items[parent].parent;
        if (is_inlined && parent == NO_SCOPE)
            continue;
        walk->placed += answer->scope == NO_SCOPE;
        answer->scope = make_scope(walk, parent);
        walk->entry_covers = true;
    }
}

/* No subtree can be skipped: GCC puts a lambda's code inside the entry of a function that does not contain it. */
static void walk_entries(struct walk *walk)
{
    uint32_t function_depth = 0; /* of the enclosing function, if it covers an address */
    for (; walk->depth && unit_read_entry(walk->unit, walk->offset, &walk->entry);
         walk->offset = walk->entry.next_offset) {
        uint32_t tag = walk->entry.tag;
        if (walk->depth <= function_depth)
            function_depth = 0;
        if (!function_depth && walk->placed >= walk->count)
            return;
        if (tag == DW_TAG_subprogram || (tag == DW_TAG_inlined_subroutine && function_depth)) {
            walk->entry_scope = NO_SCOPE;
            walk->entry_covers = false;
            unit_visit_ranges(walk->unit, &walk->entry, enter_range, walk);
            if (walk->entry_covers && !function_depth)
                function_depth = walk->depth;
        }
        walk->depth = tag ? walk->depth + walk->entry.has_children : walk->depth - 1;
    }
}

static void search_unit(struct lookup *lookup, struct unit *unit, size_t first, size_t count)
{
    struct dwarf_reader *reader = lookup->reader;
    struct entry root;
    if (!unit_load(unit, &reader->main, lookup->answers[first].unit, &root))
        return;
    struct line_table *lines = NULL;
    if (entry_field(&root, FIELD_LINE_TABLE).kind == VALUE_NUMBER)
        lines = line_table_open(unit, entry_number(&root, FIELD_LINE_TABLE),
                                string_set_want(&lookup->strings, unit, entry_field(&root, FIELD_BUILD_FOLDER)));
    if (lines)
        line_table_find(lines, reader->main_index.code_start, lookup->addresses + first, count, lookup->rows + first);
    for (size_t i = first; i < first + count; i++) {
        struct answer *answer = &lookup->answers[i];
        answer->has_row = lookup->rows[i].found;
        answer->line = lookup->rows[i].line;
        if (answer->has_row)
            answer->file = line_table_path(lines, lookup->rows[i].file, &lookup->strings);
    }
    struct walk walk = {.lookup = lookup,
                        .unit = unit,
                        .lines = lines,
                        .addresses = lookup->addresses + first,
                        .answers = lookup->answers + first,
                        .count = count,
                        .offset = root.next_offset,
                        .depth = root.has_children};
    walk_entries(&walk);
    function_set_follow_within(&lookup->functions, unit);
    line_table_free(lines);
}

static void search_units(struct lookup *lookup)
{
    struct unit unit = {0};
    for (size_t first = 0, end; first < lookup->count; first = end) {
        for (end = first + 1; end < lookup->count && lookup->answers[end].unit == lookup->answers[first].unit;)
            end++;
        search_unit(lookup, &unit, first, end - first);
    }
    unit_clear(&unit);
    function_set_follow_rest(&lookup->functions, &lookup->reader->main_index, &lookup->reader->supplement_index);
    string_set_fetch(&lookup->strings);
}

static const char *join_path(const struct lookup *lookup, struct source_path source, char path[DWARF_PATH_BYTES])
{
    size_t length = 0;
    const char *part = NULL;
    for (size_t i = 0; i < ARRAY_LENGTH(source.parts); i++) {
        part = string_set_get(&lookup->strings, source.parts[i]);
        if (!part || !part[0])
            continue;
        if (part[0] == '/')
            length = 0;
        length += (size_t)snprintf(path + length, DWARF_PATH_BYTES - length, "%s%s", length ? "/" : "", part);
        length = MIN(length, DWARF_PATH_BYTES - 1);
    }
    return part && part[0] ? path : NULL;
}

static void visit_answer(const struct lookup *lookup, const struct answer *answer, dwarf_visitor *visit, void *context)
{
    struct dwarf_frame frames[DWARF_MAX_FRAMES];
    size_t count = 0;
    struct source_path file = answer->file;
    uint32_t line = answer->line;
    if (answer->scope == NO_SCOPE && answer->has_row)
        frames[count++] = (struct dwarf_frame){.file = join_path(lookup, file, lookup->paths[0]), .line = line};
    for (uint32_t number = answer->scope; number != NO_SCOPE; count++) {
        const struct scope *scope = &lookup->scopes.items[number];
        /* Of too many frames, the last slot goes to each in turn, and so ends with the outermost. */
        count = MIN(count, DWARF_MAX_FRAMES - 1);
        frames[count] = (struct dwarf_frame){.file = join_path(lookup, file, lookup->paths[count]), .line = line};
        if (scope->function != NO_FUNCTION) {
            const struct function *function = function_set_at(&lookup->functions, scope->function);
            frames[count].name =
                string_set_get(&lookup->strings, function->linkage_name ? function->linkage_name : function->name);
            if (function_set_qualify(&lookup->functions, scope->function, lookup->names[count]))
                frames[count].qualified_name = lookup->names[count];
            frames[count].start_line = function->declared_line;
        }
        file = scope->call_file;
        line = scope->call_line;
        number = scope->parent;
    }
    visit(context, answer->index, frames, count);
}

static void describe_group(struct dwarf_reader *reader, const uint64_t *addresses, struct answer *answers, size_t count,
                           dwarf_visitor *visit, void *context)
{
    struct lookup lookup = {
        .reader = reader,
        .count = count,
        .answers = answers,
        .addresses = calloc(count, sizeof(*lookup.addresses)),
        .rows = calloc(count, sizeof(*lookup.rows)),
        .strings = string_set_empty(&reader->main, &reader->supplement),
        .paths = malloc(DWARF_MAX_FRAMES * sizeof(*lookup.paths)),
        .names = malloc(DWARF_MAX_FRAMES * sizeof(*lookup.names)),
    };
    lookup.functions = function_set_empty(&lookup.strings);
    bool allocated = lookup.addresses && lookup.rows && lookup.paths && lookup.names;
    reader->allowance.shed |= !allocated;
    for (size_t i = 0; allocated && i < count; i++)
        lookup.addresses[i] = addresses[answers[i].index];
    if (allocated)
        search_units(&lookup);
    for (size_t i = 0; i < count; i++) {
        if (allocated)
            visit_answer(&lookup, &answers[i], visit, context);
        else
            visit(context, answers[i].index, NULL, 0);
    }
    array_clear(&lookup.scopes);
    function_set_clear(&lookup.functions);
    string_set_clear(&lookup.strings);
    free(lookup.names);
    free(lookup.paths);
    free(lookup.rows);
    free(lookup.addresses);
}

static int compare_answers(const void *left, const void *right)
{
    const struct answer *a = left;
    const struct answer *b = right;
    if (a->unit != b->unit)
        return a->unit < b->unit ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

bool dwarf_reader_describe(struct dwarf_reader *reader, const uint64_t *addresses, size_t count, dwarf_visitor *visit,
                           void *context)
{
    struct answer *answers = reader->allowance.work_left >= 0 ? calloc(count + 1, sizeof(*answers)) : NULL;
    size_t covered = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t unit;
        if (answers && unit_index_find_address(&reader->main_index, addresses[i], &unit))
            answers[covered++] = (struct answer){.unit = (uint32_t)unit, .index = (uint32_t)i, .scope = NO_SCOPE};
        else
            visit(context, i, NULL, 0);
    }
    if (!answers)
        return false;
    qsort(answers, covered, sizeof(*answers), compare_answers);
    size_t group = MAX(reader->allowance.max_bytes * GROUP_ADDRESSES_PER_MIB / MIB, 1);
    for (size_t first = 0; first < covered; first += group)
        describe_group(reader, addresses, answers + first, MIN(group, covered - first), visit, context);
    free(answers);
    sections_rest(&reader->main);
    sections_rest(&reader->supplement);
    bool whole = !reader->allowance.shed;
    reader->allowance.shed = false;
    if (reader->allowance.work_left >= 0)
        reader->allowance.work_left = MAX_WORK;
    return whole;
}
