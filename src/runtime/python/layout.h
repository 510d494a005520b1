/* Where each version of CPython keeps what is read of it. Shared with BPF code. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/macros.h"

#define PYTHON_OLDEST_MINOR 8
#define PYTHON_NEWEST_MINOR 15

/* From 3.11 a frame is no object, one call of the interpreter's loop runs many, and code knows its qualified name. */
#define PYTHON_LIGHT_FRAMES_MINOR 11

/* A free-threaded build's objects begin with this much more: their owner, a lock and a second count. Each offset in an
 * object that is a constant, here or in asyncio_layout.h, is that of a build with the GIL; see python_member. */
#define PYTHON_FREE_THREADED_EXTRA 16

/* That much of a code object, beyond its extra bytes, and of a frame is read at once. */
#define PYTHON_CODE_BYTES 144
#define PYTHON_FRAME_OBJECT_BYTES 112
#define PYTHON_LIGHT_FRAME_BYTES 80

/* The same in every version. */
#define PYTHON_OBJECT_TYPE 8
#define PYTHON_OBJECT_SIZE 16
#define PYTHON_STRING_STATE 32
#define PYTHON_STRING_COMPACT 0x20
#define PYTHON_STRING_ASCII 0x40
#define PYTHON_BYTES_DATA 32
#define PYTHON_TYPE_NAME 24
#define PYTHON_TYPE_FLAGS 168

/* Needed only before 3.11, and the same in all of those. */
#define PYTHON_FRAME_GLOBALS 48
#define PYTHON_CODE_CONSTANTS 56
#define PYTHON_TYPE_DICT 264
#define PYTHON_DICT_KEYS 32

/* Offsets in bytes, for 64-bit builds. */
struct python_layout {
    uint16_t runtime_interpreters;
    uint16_t interpreter_next;
    uint16_t interpreter_threads;
    uint16_t interpreter_modules;
    uint16_t thread_bytes; /* from 3.13 */
    uint16_t thread_next;
    uint16_t thread_id;
    uint16_t thread_frame;      /* in 3.11 and 3.12 it leads to a record on the C stack, which has the frame */
    uint16_t thread_base_frame; /* from 3.15: a sentinel that ends the chain of frames */
    uint16_t record_frame;
    uint16_t frame_previous;
    uint16_t frame_code;
    uint16_t frame_instruction;
    uint16_t frame_entry; /* the byte that tells where a call of the interpreter's loop began */
    uint16_t frame_copy;  /* with code_copies: which of them it runs */
    uint16_t code_name;   /* the qualified one where there is one */
    uint16_t code_file;
    uint16_t code_first_line;
    uint16_t code_lines;
    uint16_t code_instructions;
    uint16_t code_copies; /* only in a free-threaded build from 3.14, where each thread specialises its own bytecode */
    uint16_t ascii_text;
    uint16_t other_text;
    uint16_t function_code;
    uint16_t function_name;
    uint16_t function_closure;
    uint16_t object_extra;       /* 0 or PYTHON_FREE_THREADED_EXTRA */
    uint16_t string_state_shift; /* in bits */
};

SHARED_INLINE uint64_t python_member(const struct python_layout *layout, uint64_t object, uint64_t offset)
{
    return object + layout->object_extra + offset;
}

/* NULL for a version that is not known. */
const struct python_layout *python_layout_of(unsigned minor);

/* From 3.13 _PyRuntime begins with the build's own offsets, which may differ between patch releases. */
#define PYTHON_OWN_OFFSETS_MINOR 13
#define PYTHON_OWN_OFFSETS_BYTES 648

/* Overwrites the layout with them. False if they are missing, or describe a build that cannot be read. */
bool python_layout_adopt(struct python_layout *layout, unsigned minor, const uint8_t offsets[PYTHON_OWN_OFFSETS_BYTES]);

/* A program's struct runtime_settings. */
struct python_settings {
    uint64_t runtime; /* the address of _PyRuntime */
    uint64_t serial;  /* of the program */
    uint16_t minor;
    struct python_layout layout;
} __attribute__((may_alias));
