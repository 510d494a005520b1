#include "symbol/dwarf/unit.h"

#include <dwarf.h>

#define USUAL_ENTRY_BYTES 256
#define MAX_ENTRY_BYTES (1 * MIB)
#define MAX_HEADER_BYTES 48

struct abbreviation {
    uint32_t code;
    uint32_t first_attribute;
    uint32_t attribute_count;
    uint16_t tag;
    bool has_children;
};

struct attribute {
    uint16_t form;
    uint16_t field;
    uint32_t constant;
};

static enum field field_of(uint64_t attribute)
{
    static const uint8_t fields[] = {
        [DW_AT_name] = FIELD_NAME,
        [DW_AT_linkage_name] = FIELD_LINKAGE_NAME,
        [DW_AT_abstract_origin] = FIELD_ORIGIN,
        [DW_AT_specification] = FIELD_ORIGIN,
        [DW_AT_low_pc] = FIELD_LOW_PC,
        [DW_AT_high_pc] = FIELD_HIGH_PC,
        [DW_AT_ranges] = FIELD_RANGES,
        [DW_AT_call_file] = FIELD_CALL_FILE,
        [DW_AT_call_line] = FIELD_CALL_LINE,
        [DW_AT_decl_line] = FIELD_DECLARED_LINE,
        [DW_AT_stmt_list] = FIELD_LINE_TABLE,
        [DW_AT_comp_dir] = FIELD_BUILD_FOLDER,
        [DW_AT_language] = FIELD_LANGUAGE,
        [DW_AT_str_offsets_base] = FIELD_STRINGS_BASE,
        [DW_AT_addr_base] = FIELD_ADDRESSES_BASE,
        [DW_AT_rnglists_base] = FIELD_RANGES_BASE,
    };
    if (attribute == DW_AT_MIPS_linkage_name)
        return FIELD_LINKAGE_NAME;
    return attribute < ARRAY_LENGTH(fields) ? fields[attribute] : FIELD_IGNORED;
}

static bool load_attributes(struct unit *unit, struct section_walk *walk)
{
    while (section_walk_next(walk)) {
        uint64_t name = cursor_uleb(&walk->cursor);
        struct attribute attribute = {(uint16_t)cursor_uleb(&walk->cursor), field_of(name), 0};
        if (attribute.form == DW_FORM_implicit_const)
            attribute.constant = (uint32_t)cursor_sleb(&walk->cursor);
        size_t bytes = array_bytes(&unit->attributes) + array_bytes(&unit->abbreviations);
        if (!allowance_fits(unit->sections->allowance, bytes, 8))
            return false;
        if (!name && !attribute.form)
            return !walk->cursor.failed;
        if (!array_push(&unit->attributes, attribute))
            return false;
    }
    return false;
}

static bool load_abbreviations(struct unit *unit, uint64_t offset)
{
    unit->abbreviations_offset = offset;
    unit->abbreviations.count = unit->attributes.count = 0;
    struct section_walk walk = section_walk_over(unit->sections, SECTION_ABBREV, offset, UINT64_MAX);
    while (section_walk_next(&walk)) {
        struct abbreviation abbreviation = {.code = (uint32_t)cursor_uleb(&walk.cursor),
                                            .first_attribute = (uint32_t)unit->attributes.count};
        if (!abbreviation.code)
            break;
        abbreviation.tag = (uint16_t)cursor_uleb(&walk.cursor);
        abbreviation.has_children = cursor_u8(&walk.cursor);
        if (!load_attributes(unit, &walk))
            break;
        abbreviation.attribute_count = (uint32_t)unit->attributes.count - abbreviation.first_attribute;
        if (!array_push(&unit->abbreviations, abbreviation))
            break;
    }
    return unit->abbreviations.count;
}

/* Compilers number them from 1. */
static const struct abbreviation *find_abbreviation(const struct unit *unit, uint64_t code)
{
    if (code <= unit->abbreviations.count && unit->abbreviations.items[code - 1].code == code)
        return &unit->abbreviations.items[code - 1];
    allowance_spend(unit->sections->allowance, unit->abbreviations.count / 4);
    for (size_t i = 0; i < unit->abbreviations.count; i++)
        if (unit->abbreviations.items[i].code == code)
            return &unit->abbreviations.items[i];
    return NULL;
}

/* False if the entry is unknown. One that runs past the cursor's end only fails the cursor. */
static bool parse_entry(const struct unit *unit, struct cursor *cursor, struct entry *entry)
{
    entry->tag = entry->present = 0;
    entry->has_children = false;
    uint64_t code = cursor_uleb(cursor);
    if (!code)
        return allowance_spend(unit->sections->allowance, 2);
    const struct abbreviation *abbreviation = find_abbreviation(unit, code);
    if (!abbreviation || !allowance_spend(unit->sections->allowance, 2 + 2 * abbreviation->attribute_count))
        return false;
    entry->tag = abbreviation->tag;
    entry->has_children = abbreviation->has_children;
    for (size_t i = 0; i < abbreviation->attribute_count; i++) {
        const struct attribute *attribute = &unit->attributes.items[abbreviation->first_attribute + i];
        struct value *value = &entry->fields[attribute->field];
        if (attribute->form == DW_FORM_implicit_const)
            *value = (struct value){VALUE_NUMBER, {attribute->constant}};
        else if (attribute->form == DW_FORM_ref_addr && unit->version == 2)
            *value = (struct value){VALUE_REFERENCE, {cursor_u64(cursor)}};
        else
            *value = value_read(cursor, attribute->form, unit->offset_bytes);
        entry->present |= 1U << attribute->field;
    }
    return true;
}

bool unit_read_entry(struct unit *unit, uint64_t offset, struct entry *entry)
{
    if (offset < unit->root_offset || offset >= unit->limit)
        return false;
    for (size_t count = USUAL_ENTRY_BYTES; count <= MAX_ENTRY_BYTES; count *= 16) {
        struct cursor cursor = sections_at(unit->sections, SECTION_INFO, offset, MIN(count, unit->limit - offset));
        size_t available = cursor_left(&cursor);
        if (!parse_entry(unit, &cursor, entry))
            return false;
        entry->next_offset = offset + available - cursor_left(&cursor);
        if (!cursor.failed || available < count)
            return !cursor.failed;
    }
    return false;
}

/* One of a table of values of `bytes` each. */
static bool read_indexed(const struct unit *unit, enum section_id id, uint64_t base, uint64_t index, size_t bytes,
                         uint64_t *value)
{
    struct cursor cursor = sections_at(unit->sections, id, base + index * bytes, bytes);
    *value = cursor_unsigned(&cursor, bytes);
    return !cursor.failed;
}

/* 0 on failure, which is where no code lies. */
static uint64_t indexed_address(const struct unit *unit, uint64_t index)
{
    uint64_t address;
    read_indexed(unit, SECTION_ADDR, unit->addresses_base, index, sizeof(address), &address);
    return address;
}

static uint64_t address_of(const struct unit *unit, struct value value)
{
    if (value.kind == VALUE_ADDRESS_INDEX)
        return indexed_address(unit, value.number);
    return value.kind == VALUE_ADDRESS ? value.number : 0;
}

bool unit_find_string(const struct unit *unit, uint64_t index, uint64_t *offset)
{
    return read_indexed(unit, SECTION_STR_OFFSETS, unit->strings_base, index, unit->offset_bytes, offset);
}

uint64_t unit_find_limit(struct sections *sections, uint64_t offset)
{
    struct cursor cursor = sections_at(sections, SECTION_INFO, offset, MAX_HEADER_BYTES);
    uint8_t offset_bytes;
    uint64_t length = section_read_length(&cursor, &offset_bytes);
    return length && allowance_spend(sections->allowance, MAX_HEADER_BYTES)
               ? offset + (offset_bytes == 8 ? 12 : 4) + length
               : 0;
}

bool unit_load(struct unit *unit, struct sections *sections, uint64_t offset, struct entry *root)
{
    bool same_file = unit->sections == sections && unit->abbreviations.count;
    unit->sections = sections;
    unit->offset = offset;
    unit->limit = 0;
    struct cursor cursor = sections_at(sections, SECTION_INFO, offset, MAX_HEADER_BYTES);
    size_t available = cursor_left(&cursor);
    uint64_t length = section_read_length(&cursor, &unit->offset_bytes);
    uint64_t limit = offset + available - cursor_left(&cursor) + length;
    unit->version = cursor_u16(&cursor);
    uint8_t type = unit->version >= 5 ? cursor_u8(&cursor) : DW_UT_compile;
    uint8_t address_bytes = unit->version >= 5 ? cursor_u8(&cursor) : 0;
    uint64_t abbreviations_offset = cursor_unsigned(&cursor, unit->offset_bytes);
    if (unit->version < 5)
        address_bytes = cursor_u8(&cursor);
    if (type == DW_UT_skeleton)
        cursor_skip(&cursor, sizeof(uint64_t));
    unit->root_offset = offset + available - cursor_left(&cursor);
    if (cursor.failed || unit->version < 2 || unit->version > 5 || address_bytes != sizeof(uint64_t) ||
        (type != DW_UT_compile && type != DW_UT_partial && type != DW_UT_skeleton)) {
        unit->abbreviations.count = 0;
        return false;
    }
    if (!(same_file && abbreviations_offset == unit->abbreviations_offset) &&
        !load_abbreviations(unit, abbreviations_offset))
        return false;
    unit->limit = limit;
    if (!unit_read_entry(unit, unit->root_offset, root))
        return false;
    uint64_t language = entry_number(root, FIELD_LANGUAGE);
    unit->is_cxx =
        language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14;
    unit->strings_base = entry_number(root, FIELD_STRINGS_BASE);
    unit->addresses_base = entry_number(root, FIELD_ADDRESSES_BASE);
    unit->ranges_base = entry_number(root, FIELD_RANGES_BASE);
    unit->base_address = address_of(unit, entry_field(root, FIELD_LOW_PC));
    return true;
}

void unit_clear(struct unit *unit)
{
    array_clear(&unit->abbreviations);
    array_clear(&unit->attributes);
    *unit = (struct unit){0};
}

static void visit_pairs(const struct unit *unit, uint64_t offset, range_visitor *visit, void *context)
{
    uint64_t base = unit->base_address;
    struct section_walk walk = section_walk_over(unit->sections, SECTION_RANGES, offset, UINT64_MAX);
    while (section_walk_next(&walk)) {
        uint64_t start = cursor_u64(&walk.cursor);
        uint64_t limit = cursor_u64(&walk.cursor);
        if ((!start && !limit) || walk.cursor.failed)
            return;
        if (start == UINT64_MAX)
            base = limit;
        else
            visit(context, base + start, base + limit);
    }
}

static void visit_range_list(const struct unit *unit, uint64_t offset, range_visitor *visit, void *context)
{
    uint64_t base = unit->base_address;
    /* A linker sets the base of code that it discarded to 0, and offsets from there would land in live code. */
    bool discarded = false;
    struct section_walk walk = section_walk_over(unit->sections, SECTION_RNGLISTS, offset, UINT64_MAX);
    for (struct cursor *list = &walk.cursor; section_walk_next(&walk);) {
        uint8_t kind = cursor_u8(list);
        uint64_t start = 0;
        uint64_t limit = 0;
        switch (kind) {
        case DW_RLE_base_addressx:
        case DW_RLE_base_address:
            base = kind == DW_RLE_base_address ? cursor_u64(list) : indexed_address(unit, cursor_uleb(list));
            discarded = !base;
            continue;
        case DW_RLE_startx_endx:
        case DW_RLE_startx_length:
            start = indexed_address(unit, cursor_uleb(list));
            limit = kind == DW_RLE_startx_length ? start + cursor_uleb(list) : indexed_address(unit, cursor_uleb(list));
            break;
        case DW_RLE_start_end:
        case DW_RLE_start_length:
            start = cursor_u64(list);
            limit = kind == DW_RLE_start_length ? start + cursor_uleb(list) : cursor_u64(list);
            break;
        case DW_RLE_offset_pair:
            start = base + cursor_uleb(list);
            limit = base + cursor_uleb(list);
            if (discarded)
                continue;
            break;
        default:
            return;
        }
        if (!list->failed)
            visit(context, start, limit);
    }
}

void unit_visit_ranges(const struct unit *unit, const struct entry *entry, range_visitor *visit, void *context)
{
    struct value ranges = entry_field(entry, FIELD_RANGES);
    struct value high = entry_field(entry, FIELD_HIGH_PC);
    uint64_t offset;
    if (ranges.kind == VALUE_RANGES_INDEX) {
        if (read_indexed(unit, SECTION_RNGLISTS, unit->ranges_base, ranges.number, unit->offset_bytes, &offset))
            visit_range_list(unit, unit->ranges_base + offset, visit, context);
    } else if (ranges.kind == VALUE_NUMBER) {
        (unit->version >= 5 ? visit_range_list : visit_pairs)(unit, ranges.number, visit, context);
    } else if (high.kind != VALUE_NONE) {
        uint64_t start = address_of(unit, entry_field(entry, FIELD_LOW_PC));
        visit(context, start, high.kind == VALUE_NUMBER ? start + high.number : address_of(unit, high));
    }
}
