/* One unit of .debug_info (DWARF 2 to 5): its entries, and the address ranges that they cover. Not thread-safe. */
#pragma once

#include "base/array.h"
#include "symbol/dwarf/sections.h"
#include "symbol/dwarf/value.h"

/* The attributes that naming needs. */
enum field {
    FIELD_IGNORED,
    FIELD_NAME,
    FIELD_LINKAGE_NAME,
    FIELD_ORIGIN, /* the entry that says more about this one */
    FIELD_LOW_PC,
    FIELD_HIGH_PC,
    FIELD_RANGES,
    FIELD_CALL_FILE,
    FIELD_CALL_LINE,
    FIELD_DECLARED_LINE,
    FIELD_LINE_TABLE,
    FIELD_BUILD_FOLDER,
    FIELD_LANGUAGE,
    FIELD_STRINGS_BASE,
    FIELD_ADDRESSES_BASE,
    FIELD_RANGES_BASE,
    FIELD_COUNT,
};

/* Text in it holds until .debug_info is next read. */
struct entry {
    uint64_t next_offset;
    uint32_t tag; /* 0 ends a list of children */
    bool has_children;
    uint32_t present; /* a bit for each field */
    struct value fields[FIELD_COUNT];
};

static inline struct value entry_field(const struct entry *entry, enum field field)
{
    return entry->present >> field & 1 ? entry->fields[field] : (struct value){VALUE_NONE, {0}};
}

static inline uint64_t entry_number(const struct entry *entry, enum field field)
{
    struct value value = entry_field(entry, field);
    return value.kind == VALUE_NUMBER ? value.number : 0;
}

/* All zeros is no unit. */
struct unit {
    struct sections *sections;
    uint64_t offset;
    uint64_t limit;
    uint64_t root_offset;
    uint16_t version;
    uint8_t offset_bytes;
    bool is_cxx;
    uint64_t base_address;
    uint64_t strings_base;
    uint64_t addresses_base;
    uint64_t ranges_base;
    /* Kept when the next unit shares them. */
    uint64_t abbreviations_offset;
    ARRAY_OF(struct abbreviation) abbreviations;
    ARRAY_OF(struct attribute) attributes;
};

/* Replaces the unit with the one at `offset`, and reads its root. */
bool unit_load(struct unit *unit, struct sections *sections, uint64_t offset, struct entry *root);
void unit_clear(struct unit *unit);

/* Where the unit at `offset` ends, or 0. */
uint64_t unit_find_limit(struct sections *sections, uint64_t offset);

bool unit_read_entry(struct unit *unit, uint64_t offset, struct entry *entry);

/* The offset in .debug_str of a VALUE_STRING_INDEX. */
bool unit_find_string(const struct unit *unit, uint64_t index, uint64_t *offset);

typedef void range_visitor(void *context, uint64_t start, uint64_t limit);
void unit_visit_ranges(const struct unit *unit, const struct entry *entry, range_visitor *visit, void *context);
