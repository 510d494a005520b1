#include "runtime/python/layout.h"

#include <string.h>

/* clang-format off */
#define BEFORE_3_11                                                                                                \
    .runtime_interpreters = 32, .interpreter_threads = 8, .thread_next = 8, .thread_id = 176, .thread_frame = 24,  \
    .frame_previous = 24, .frame_code = 32, .code_name = 112, .code_file = 104, .code_first_line = 40,             \
    .code_lines = 120, .ascii_text = 48, .other_text = 72
#define FROM_3_11 .thread_next = 8, .frame_instruction = 56, .code_name = 128, .code_file = 112, .code_lines = 136
#define FROM_3_12 FROM_3_11, .frame_previous = 8, .code_first_line = 68, .ascii_text = 40, .other_text = 56

static const struct python_layout layouts[PYTHON_NEWEST_MINOR + 1] = {
    [8] = {BEFORE_3_11, .interpreter_modules = 56,
           .frame_instruction = 104, .function_code = 16, .function_name = 104, .function_closure = 48},
    [9] = {BEFORE_3_11, .interpreter_modules = 856,
           .frame_instruction = 104, .function_code = 16, .function_name = 104, .function_closure = 48},
    [10] = {BEFORE_3_11, .interpreter_modules = 856,
            .frame_instruction = 96, .function_code = 48, .function_name = 40, .function_closure = 72},
    [11] = {FROM_3_11, .runtime_interpreters = 40, .interpreter_threads = 16, .thread_id = 152, .thread_frame = 56,
            .record_frame = 8, .frame_previous = 48, .frame_code = 32, .frame_entry = 68, .code_first_line = 72,
            .code_instructions = 184, .ascii_text = 48, .other_text = 72, .interpreter_modules = 888},
    [12] = {FROM_3_12, .runtime_interpreters = 40, .interpreter_threads = 72, .thread_id = 136, .thread_frame = 56,
            .frame_entry = 70, .code_instructions = 192, .interpreter_modules = 944},
    [13] = {FROM_3_12},
    [14] = {FROM_3_12},
    [15] = {FROM_3_12},
};

/* Where among its own offsets a version gives each of ours. */
static const struct python_layout places[PYTHON_NEWEST_MINOR + 1] = {
    [13] = {.runtime_interpreters = 40, .interpreter_next = 64, .interpreter_threads = 72, .thread_next = 168,
            .thread_id = 192, .thread_frame = 184, .frame_previous = 232, .frame_code = 240, .frame_instruction = 248,
            .frame_entry = 264, .code_name = 296, .code_file = 280, .code_first_line = 312, .code_lines = 304,
            .code_instructions = 344, .interpreter_modules = 88, .thread_bytes = 152},
    [14] = {.runtime_interpreters = 40, .interpreter_next = 64, .interpreter_threads = 72, .thread_next = 192,
            .thread_id = 216, .thread_frame = 208, .frame_previous = 256, .frame_code = 264, .frame_instruction = 272,
            .frame_entry = 288, .code_name = 336, .code_file = 320, .code_first_line = 352, .code_lines = 344,
            .code_instructions = 384, .interpreter_modules = 96, .thread_bytes = 176, .frame_copy = 304,
            .code_copies = 392},
    [15] = {.runtime_interpreters = 40, .interpreter_next = 64, .interpreter_threads = 72, .thread_next = 192,
            .thread_id = 240, .thread_frame = 208, .frame_previous = 320, .frame_code = 328, .frame_instruction = 336,
            .frame_entry = 352, .code_name = 400, .code_file = 384, .code_first_line = 416, .code_lines = 408,
            .code_instructions = 448, .interpreter_modules = 96, .thread_bytes = 176, .frame_copy = 368,
            .code_copies = 456, .thread_base_frame = 216},
};
/* clang-format on */

const struct python_layout *python_layout_of(unsigned minor)
{
    return minor >= PYTHON_OLDEST_MINOR && minor <= PYTHON_NEWEST_MINOR ? &layouts[minor] : NULL;
}

static bool word_fits(uint16_t offset, size_t bytes)
{
    return offset % sizeof(uint64_t) == 0 && offset < bytes;
}

static bool fits_reads(const struct python_layout *layout)
{
    size_t code_bytes = PYTHON_CODE_BYTES + layout->object_extra;
    return layout->frame_copy < PYTHON_LIGHT_FRAME_BYTES &&
           word_fits(layout->frame_previous, PYTHON_LIGHT_FRAME_BYTES) &&
           word_fits(layout->frame_code, PYTHON_LIGHT_FRAME_BYTES) &&
           word_fits(layout->frame_instruction, PYTHON_LIGHT_FRAME_BYTES) &&
           layout->frame_entry < PYTHON_LIGHT_FRAME_BYTES && word_fits(layout->code_name, code_bytes) &&
           word_fits(layout->code_file, code_bytes) && word_fits(layout->code_lines, code_bytes) &&
           layout->code_first_line < code_bytes;
}

static void adapt_to_free_threading(struct python_layout *layout, unsigned minor)
{
    layout->object_extra = PYTHON_FREE_THREADED_EXTRA;
    layout->ascii_text += PYTHON_FREE_THREADED_EXTRA;
    layout->other_text += PYTHON_FREE_THREADED_EXTRA;
    /* From 3.14 the two bits that say how a string is interned are a byte of their own. */
    layout->string_state_shift = minor >= 14 ? 6 : 0;
}

bool python_layout_adopt(struct python_layout *layout, unsigned minor, const uint8_t offsets[PYTHON_OWN_OFFSETS_BYTES])
{
    struct {
        char cookie[8];
        uint64_t version;
        uint64_t free_threaded;
    } head;
    memcpy(&head, offsets, sizeof(head));
    if (minor < PYTHON_OWN_OFFSETS_MINOR || minor > PYTHON_NEWEST_MINOR || memcmp(head.cookie, "xdebugpy", 8) != 0 ||
        head.version >> 16 != (3 << 8 | minor) || head.free_threaded > 1)
        return false;
    if (head.free_threaded)
        adapt_to_free_threading(layout, minor);

    uint16_t fields[sizeof(*layout) / sizeof(uint16_t)], from[ARRAY_LENGTH(fields)];
    memcpy(fields, layout, sizeof(fields));
    memcpy(from, &places[minor], sizeof(from));
    for (size_t i = 0; i < ARRAY_LENGTH(fields); i++) {
        uint64_t offset = fields[i];
        if (from[i])
            memcpy(&offset, offsets + from[i], sizeof(offset));
        if (offset > UINT16_MAX)
            return false;
        fields[i] = (uint16_t)offset;
    }
    memcpy(layout, fields, sizeof(fields));
    return fits_reads(layout);
}
