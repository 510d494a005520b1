/*
 * How much of its frame HotSpot's arm64 code has at an instruction. Shared with BPF code; compiles on any processor.
 *
 * A frame ends with a record of the caller's x29 and x30. Until that is stored, and once it is loaded again, both are
 * in their registers. The instructions that come next tell which holds: a scan follows them straight on, adding up what
 * they do to the stack pointer, until one stores or loads the record, or returns. If none does, the frame is whole,
 * and whatever they pop was pushed beyond its stated size, as around a call into the VM.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/macros.h"

#define HOTSPOT_SCAN_BEHIND 4
#define HOTSPOT_SCAN_AHEAD 16
/* More is a large frame's own, which its epilogue drops before it loads the record. */
#define HOTSPOT_MAX_PUSHED_BYTES 496

enum hotspot_record {
    HOTSPOT_RECORD_ON_TOP,       /* of a whole frame, which begins `offset` above sp */
    HOTSPOT_RECORD_IN_REGISTERS, /* the caller's sp is `offset` above sp */
    HOTSPOT_RECORD_ABOVE_SP,     /* by `offset` */
    HOTSPOT_RECORD_AT_FP,
};

/* All but the code begins as zeros. */
struct __attribute__((may_alias)) hotspot_scan {
    uint32_t code[HOTSPOT_SCAN_BEHIND + HOTSPOT_SCAN_AHEAD];
    int32_t offset;
    int32_t moved; /* sp, so far */
    uint8_t record;
    bool has_called; /* so x30 is no longer what it was */
    bool jumps;      /* to a fixed place, which has ended the scan */
    bool copies_sp;  /* into another register, as for an interpreted callee */
};

SHARED_INLINE bool hotspot_calls_register(uint32_t word) /* blr */
{
    return (word & 0xfffffc1f) == 0xd63f0000;
}

SHARED_INLINE bool hotspot_calls(uint32_t word)
{
    return word >> 26 == 0x25 || hotspot_calls_register(word);
}

/* b; br, blr and ret; a trap; or data. */
SHARED_INLINE bool hotspot_ends_block(uint32_t word)
{
    return word >> 26 == 5 || word >> 24 == 0xd6 || word >> 24 == 0xd4 || word >> 16 == 0;
}

/* ldp or stp x29, x30, [sp ...] */
SHARED_INLINE bool hotspot_moves_record(uint32_t word)
{
    return (word & 0xfe007fff) == 0xa8007bfd;
}

SHARED_INLINE bool hotspot_loads_pair(uint32_t word)
{
    return word >> 22 & 1;
}

SHARED_INLINE int32_t hotspot_pair_offset(uint32_t word)
{
    uint32_t size_shift = word >> 26 & 1 ? 2 + (word >> 30) : 2 + (word >> 31);
    return ((int32_t)(word << 10) >> 25) * (1 << size_shift);
}

SHARED_INLINE bool hotspot_settle(struct hotspot_scan *scan, enum hotspot_record record, int32_t offset)
{
    scan->record = (uint8_t)record;
    scan->offset = offset;
    return false;
}

SHARED_INLINE bool hotspot_move_sp(struct hotspot_scan *scan, int32_t bytes)
{
    scan->moved += bytes;
    if (scan->moved > scan->offset && scan->moved <= HOTSPOT_MAX_PUSHED_BYTES)
        scan->offset = scan->moved;
    return true;
}

/* add or sub of a constant, which is also how sp is moved to and from a register. */
SHARED_INLINE bool hotspot_scan_sum(struct hotspot_scan *scan, uint32_t word)
{
    enum {
        FP = 29,
        SP = 31
    };
    uint32_t to = word & 31, from = word >> 5 & 31;
    int32_t amount = (int32_t)((word >> 10 & 0xfff) << (word >> 22 & 1) * 12) * (1 - 2 * (int32_t)(word >> 30 & 1));
    if (to == SP && from == SP)
        return hotspot_move_sp(scan, amount);
    if (to == SP)
        return from == FP && !amount && hotspot_settle(scan, HOTSPOT_RECORD_AT_FP, 0);
    scan->copies_sp |= from == SP && !amount;
    return true;
}

/* Takes the next instruction. Returns whether the scan goes on. */
SHARED_INLINE bool hotspot_scan_instruction(struct hotspot_scan *scan, uint32_t word)
{
    if (hotspot_moves_record(word)) {
        bool is_after = (word >> 23 & 3) == 1; /* the offset only moves sp */
        int32_t place = scan->moved + (is_after ? 0 : hotspot_pair_offset(word));
        if (hotspot_loads_pair(word))
            return hotspot_settle(scan, HOTSPOT_RECORD_ABOVE_SP, place);
        return !scan->has_called && hotspot_settle(scan, HOTSPOT_RECORD_IN_REGISTERS, place + 16);
    }
    if (word == 0xd65f03c0) /* ret */
        return !scan->has_called && hotspot_settle(scan, HOTSPOT_RECORD_IN_REGISTERS, scan->moved);
    if (hotspot_calls(word))
        return scan->has_called = true;
    if ((word & 0x3a8003e0) == 0x288003e0) /* a pair is pushed or popped */
        return hotspot_move_sp(scan, hotspot_pair_offset(word));
    if ((word & 0x3b2007e0) == 0x380007e0) /* or one register */
        return hotspot_move_sp(scan, (int32_t)(word << 11) >> 23);
    if ((word & 0xbf800000) == 0x91000000)
        return hotspot_scan_sum(scan, word);
    scan->jumps = word >> 26 == 5;
    /* sp is rounded, or moved by a register or by a list of vectors. */
    bool is_computed =
        (word & 0xff80001f) == 0x9200001f || (word & 0xbfe0001f) == 0x8b20001f || (word & 0xbe8003e0) == 0x0c8003e0;
    return !is_computed && !hotspot_ends_block(word);
}

SHARED_INLINE bool hotspot_has_loaded_record(const struct hotspot_scan *scan)
{
    for (int i = HOTSPOT_SCAN_BEHIND; i--;) {
        uint32_t word = scan->code[i];
        if (hotspot_moves_record(word) || hotspot_ends_block(word) || hotspot_calls(word))
            return hotspot_moves_record(word) && hotspot_loads_pair(word);
    }
    return false;
}

/* What lies ahead does not show a record that has just been pushed, or an epilogue that ends in a jump. */
SHARED_INLINE void hotspot_scan_finish(struct hotspot_scan *scan)
{
    const uint32_t pushes_record = 0xa9bf7bfd, links = 0x910003fd; /* stp x29, x30, [sp, #-16]!; mov x29, sp */
    uint32_t last = scan->code[HOTSPOT_SCAN_BEHIND - 1];
    if (last == pushes_record || (last == links && scan->code[HOTSPOT_SCAN_BEHIND - 2] == pushes_record))
        hotspot_settle(scan, HOTSPOT_RECORD_ABOVE_SP, 0);
    else if (scan->record == HOTSPOT_RECORD_ON_TOP && hotspot_has_loaded_record(scan))
        hotspot_settle(scan, HOTSPOT_RECORD_IN_REGISTERS, scan->moved);
}
