#include "symbol/dwarf/value.h"

#include <dwarf.h>

static struct value make(enum value_kind kind, uint64_t number)
{
    return (struct value){kind, {number}};
}

static struct value skip(struct cursor *cursor, uint64_t count)
{
    cursor_skip(cursor, count);
    return make(VALUE_NONE, 0);
}

struct value value_read(struct cursor *cursor, uint64_t form, uint8_t offset_bytes)
{
    if (form == DW_FORM_indirect)
        form = cursor_uleb(cursor);
    switch (form) {
    case DW_FORM_addr:
        return make(VALUE_ADDRESS, cursor_u64(cursor));
    case DW_FORM_addrx:
    case DW_FORM_GNU_addr_index:
        return make(VALUE_ADDRESS_INDEX, cursor_uleb(cursor));
    case DW_FORM_addrx1 ... DW_FORM_addrx4:
        return make(VALUE_ADDRESS_INDEX, cursor_unsigned(cursor, form - DW_FORM_addrx1 + 1));
    case DW_FORM_flag:
    case DW_FORM_data1:
        return make(VALUE_NUMBER, cursor_u8(cursor));
    case DW_FORM_data2:
        return make(VALUE_NUMBER, cursor_u16(cursor));
    case DW_FORM_data4:
        return make(VALUE_NUMBER, cursor_u32(cursor));
    case DW_FORM_data8:
        return make(VALUE_NUMBER, cursor_u64(cursor));
    case DW_FORM_udata:
    case DW_FORM_loclistx:
    case DW_FORM_GNU_str_index:
        return make(VALUE_NUMBER, cursor_uleb(cursor));
    case DW_FORM_sdata:
        return make(VALUE_NUMBER, (uint64_t)cursor_sleb(cursor));
    case DW_FORM_sec_offset:
        return make(VALUE_NUMBER, cursor_unsigned(cursor, offset_bytes));
    case DW_FORM_rnglistx:
        return make(VALUE_RANGES_INDEX, cursor_uleb(cursor));
    case DW_FORM_ref1:
        return make(VALUE_UNIT_REFERENCE, cursor_u8(cursor));
    case DW_FORM_ref2:
        return make(VALUE_UNIT_REFERENCE, cursor_u16(cursor));
    case DW_FORM_ref4:
        return make(VALUE_UNIT_REFERENCE, cursor_u32(cursor));
    case DW_FORM_ref8:
        return make(VALUE_UNIT_REFERENCE, cursor_u64(cursor));
    case DW_FORM_ref_udata:
        return make(VALUE_UNIT_REFERENCE, cursor_uleb(cursor));
    case DW_FORM_ref_addr:
        return make(VALUE_REFERENCE, cursor_unsigned(cursor, offset_bytes));
    case DW_FORM_GNU_ref_alt:
        return make(VALUE_SUPPLEMENT_REFERENCE, cursor_unsigned(cursor, offset_bytes));
    case DW_FORM_ref_sup4:
        return make(VALUE_SUPPLEMENT_REFERENCE, cursor_u32(cursor));
    case DW_FORM_ref_sup8:
        return make(VALUE_SUPPLEMENT_REFERENCE, cursor_u64(cursor));
    case DW_FORM_string:
        return (struct value){.kind = VALUE_TEXT, .text = cursor_string(cursor)};
    case DW_FORM_strp:
        return make(VALUE_STRING, cursor_unsigned(cursor, offset_bytes));
    case DW_FORM_line_strp:
        return make(VALUE_LINE_STRING, cursor_unsigned(cursor, offset_bytes));
    case DW_FORM_GNU_strp_alt:
    case DW_FORM_strp_sup:
        return make(VALUE_SUPPLEMENT_STRING, cursor_unsigned(cursor, offset_bytes));
    case DW_FORM_strx:
        return make(VALUE_STRING_INDEX, cursor_uleb(cursor));
    case DW_FORM_strx1 ... DW_FORM_strx4:
        return make(VALUE_STRING_INDEX, cursor_unsigned(cursor, form - DW_FORM_strx1 + 1));
    case DW_FORM_flag_present:
        return skip(cursor, 0);
    case DW_FORM_ref_sig8:
        return skip(cursor, 8);
    case DW_FORM_data16:
        return skip(cursor, 16);
    case DW_FORM_block1:
        return skip(cursor, cursor_u8(cursor));
    case DW_FORM_block2:
        return skip(cursor, cursor_u16(cursor));
    case DW_FORM_block4:
        return skip(cursor, cursor_u32(cursor));
    case DW_FORM_block:
    case DW_FORM_exprloc:
        return skip(cursor, cursor_uleb(cursor));
    default:
        cursor_fail(cursor);
        return make(VALUE_NONE, 0);
    }
}
