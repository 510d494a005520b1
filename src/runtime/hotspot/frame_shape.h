/* How much of its frame the x86-64 code of HotSpot's compilers has at an instruction. Shared with BPF code. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/macros.h"

enum hotspot_shape {
    HOTSPOT_WHOLE_FRAME,
    HOTSPOT_NO_FRAME,      /* the return address is on top of the stack */
    HOTSPOT_PUSHED_FRAME,  /* the caller's rbp is on top, and then the return address */
    HOTSPOT_UNSAVED_FRAME, /* it has its whole size, but the caller's rbp is still in the register */
};

/* Little-endian: the low byte of `next` is at the instruction pointer, and the high byte of `last` just before it. */
struct __attribute__((may_alias)) hotspot_code {
    uint64_t earlier;
    uint64_t last;
    uint64_t next;
};

SHARED_INLINE bool hotspot_is_return_poll(uint64_t bytes) /* cmp rsp, [r15 + offset] */
{
    return (bytes & 0x3fffff) == 0x273b49;
}

SHARED_INLINE bool hotspot_is_past_frame(const struct hotspot_code *code)
{
    enum {
        POP_RBP = 0x5d,
        LEAVE = 0xc9
    };
    uint64_t next = code->next, last = code->last;
    if ((uint8_t)next == 0xc3 || hotspot_is_return_poll(next))
        return true;
    if ((uint16_t)next == 0x870f) /* ja */
        return hotspot_is_return_poll(last >> 8) || hotspot_is_return_poll(last >> 32);
    /* add rsp, size; pop rbp; and then a jump that passes on an exception */
    if (last >> 56 == POP_RBP && (last >> 24 & 0xffffff) == 0xc48348)
        return true;
    /* A native method's wrapper: leave; cmp [r15 + 8], 0; jne */
    if ((uint16_t)next == 0x850f)
        return (code->earlier >> 56 == LEAVE && (uint32_t)last == 0x087f8149) || (last >> 16) == 0x087f8349c9;
    return last >> 56 == LEAVE && ((uint32_t)next & ~0x200U) == 0x087f8149;
}

SHARED_INLINE enum hotspot_shape hotspot_shape_at(const struct hotspot_code *code, uint64_t frame_bytes)
{
    uint64_t next = code->next;
    uint32_t opcode = next & 0xffffff;
    if ((uint8_t)next == 0x55) /* push rbp */
        return HOTSPOT_NO_FRAME;
    if (opcode == 0x248489 && (next >> 48 & 0xff) == 0xff) /* mov [rsp - offset], eax, which tests for overflow */
        return HOTSPOT_NO_FRAME;
    if ((uint8_t)next == 0x5d) /* pop rbp */
        return HOTSPOT_PUSHED_FRAME;
    if (opcode == 0xec8b48 && code->last >> 56 == 0x55) /* push rbp; mov rbp, rsp */
        return HOTSPOT_PUSHED_FRAME;
    if (opcode == 0xec8348 || opcode == 0xec8148) { /* sub rsp, size */
        uint64_t size = opcode == 0xec8348 ? next >> 24 & 0xff : next >> 24 & 0xffffffff;
        if (size + 8 == frame_bytes)
            return HOTSPOT_NO_FRAME;
        return size + 16 == frame_bytes ? HOTSPOT_PUSHED_FRAME : HOTSPOT_WHOLE_FRAME;
    }
    /* sub rsp, size; mov [rsp + size - 8], rbp */
    if ((next & 0xff3fffff) == 0x242c8948 && (code->last >> 8 & 0xffffff) == 0xec8148)
        return HOTSPOT_UNSAVED_FRAME;
    return hotspot_is_past_frame(code) ? HOTSPOT_NO_FRAME : HOTSPOT_WHOLE_FRAME;
}
