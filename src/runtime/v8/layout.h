/* Where one build of V8 keeps things. Most of it is the build's own word: Node exports V8's constants for debuggers,
 * as v8dbg_*. Immutable once read. */
#pragma once

#include "elf/elf_file.h"
#include "runtime/v8/settings.h"

#define V8_MAX_BYTECODES 256
#define V8_OPERAND_SCALES 3

struct v8_layout {
    struct v8_settings settings;
    /* Instance types. */
    uint32_t shared_type;
    uint32_t script_type;
    uint32_t scope_type;
    uint32_t code_type;
    uint32_t stream_type; /* of what lies before the instructions: InstructionStream, or before V8 11 the Code */
    uint32_t interpreter_data_type;
    /* Offsets of fields. */
    uint32_t shared_name;
    uint32_t scope_variables;
    uint32_t bytecode_positions;
    uint32_t code_start; /* before V8 11, of the instructions themselves */
    uint32_t code_size;
    /* Indexes into deoptimization data. */
    uint32_t deopt_literals;
    uint32_t deopt_shared;
    uint32_t deopt_inlinings;

    bool has_flagged_offsets;    /* in its tables of positions */
    bool has_known_translations; /* see deopt_points.h */
    /* For the lines of baseline code. The count is 0 where the file does not say. */
    uint32_t bytecode_count;
    uint8_t bytecode_sizes[V8_OPERAND_SCALES * V8_MAX_BYTECODES];
};

/* False unless the file has a V8 of a known version, with all that is needed. */
bool v8_layout_read(const struct elf_file *file, struct v8_layout *layout);

/* The same from a source of constants, which gives V8_NO_CONSTANT for a symbol that it lacks. */
#define V8_NO_CONSTANT INT32_MIN
typedef int32_t v8_constant_finder(const void *context, const char *symbol);
bool v8_layout_make(v8_constant_finder *find, const void *context, struct v8_layout *layout);
