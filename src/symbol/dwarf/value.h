/* Decodes DWARF's attribute forms. */
#pragma once

#include "elf/cursor.h"

enum value_kind {
    VALUE_NONE,
    VALUE_NUMBER,
    VALUE_ADDRESS,
    VALUE_ADDRESS_INDEX,
    VALUE_RANGES_INDEX,
    VALUE_UNIT_REFERENCE, /* from the unit's start */
    VALUE_REFERENCE,      /* from the start of .debug_info */
    VALUE_SUPPLEMENT_REFERENCE,
    VALUE_TEXT,
    VALUE_STRING,
    VALUE_STRING_INDEX,
    VALUE_LINE_STRING,
    VALUE_SUPPLEMENT_STRING,
};

struct value {
    enum value_kind kind;
    union {
        uint64_t number;
        const char *text; /* points into the cursor's bytes */
    };
};

/* `offset_bytes` is 4 or 8. An unknown form fails the cursor, since its size is unknown too. */
struct value value_read(struct cursor *cursor, uint64_t form, uint8_t offset_bytes);
