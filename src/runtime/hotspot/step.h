/* One step through a frame of the code that HotSpot generates. The kernel and the host compile this. */
#pragma once

#include "base/arch/arch.h"

#ifdef ARCH_X86_64
#include "runtime/hotspot/frozen_step.h"
#else
#include "runtime/hotspot/step_arm64.h"
#define hotspot_note_yield(walk, cursor)
#define hotspot_step_frozen(walk, cursor) false
#endif

HOTSPOT_FUNCTION int hotspot_enter_blob(struct runtime_walk *walk, uint64_t address)
{
    if (!walk)
        return HOTSPOT_FREE_CODE;
    struct hotspot_step *step = hotspot_step_of(walk);
    enum hotspot_lookup lookup = hotspot_find_blob(walk, address, &step->blob);
    if (lookup != HOTSPOT_FOUND)
        return lookup;
    uint64_t frame_bytes = hotspot_read_field(walk, step->blob, hotspot_settings_of(walk)->frame_words) * 8;
    step->frame_bytes = frame_bytes < HOTSPOT_MAX_FRAME_BYTES ? frame_bytes : 0;
    return HOTSPOT_FOUND;
}

SHARED_INLINE int hotspot_step_frame(struct runtime_walk *walk, struct unwind_cursor *cursor)
{
    const struct hotspot_settings *settings = hotspot_settings_of(walk);
    struct hotspot_step *step = hotspot_step_of(walk);
    if (!hotspot_is_code(walk, cursor->pc))
        return RUNTIME_STEP_NATIVE;
    hotspot_note_yield(walk, cursor);
    if (hotspot_is_interpreter(walk, cursor->pc))
        return hotspot_step_interpreted(walk, cursor);
    if (cursor->pc - settings->call_stub_return + HOTSPOT_CALL_STUB_BYTES_BEFORE <
        HOTSPOT_CALL_STUB_BYTES_BEFORE + HOTSPOT_CALL_STUB_BYTES_AFTER) {
        hotspot_push(walk, HOTSPOT_CALL_STUB, 0, 0);
        step->frame_bytes = 0;
        int shape = cursor->interrupted ? hotspot_find_shape(walk, cursor->pc) : HOTSPOT_WHOLE_FRAME;
        return hotspot_step_to_native(walk, cursor, shape);
    }

    int lookup = hotspot_enter_blob(walk, unwind_cursor_address(cursor));
    if (lookup != HOTSPOT_FOUND)
        return lookup == HOTSPOT_TOO_FAR ? RUNTIME_STEP_ON_HOST : UNWIND_NO_RULE;
    if (hotspot_is_nmethod(walk, step->blob))
        return hotspot_step_compiled(walk, cursor);
    uint64_t name = hotspot_read_field(walk, step->blob, settings->blob_name);
    if (hotspot_step_frozen(walk, cursor))
        return UNWIND_CONTINUE;
    uint64_t first_bytes = hotspot_read_word(walk, name);
    hotspot_push(walk, HOTSPOT_STUB, name, first_bytes);
    return hotspot_step_stub(walk, cursor, (uint32_t)first_bytes);
}
