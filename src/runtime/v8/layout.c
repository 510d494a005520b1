#include "runtime/v8/layout.h"

#include <stdio.h>

#include "elf/parser.h"
#include "elf/symbol_table.h"

#define MAJOR_SYMBOL "_ZN2v88internal7Version6major_E"
#define MINOR_SYMBOL "_ZN2v88internal7Version6minor_E"
#define SIZES_SYMBOL "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE"
#define VERSION(major, minor) ((major)*100 + (minor))
#define MAX_FIELD_OFFSET 128

/* Those of Node 18 to 26. What the constants do not tell changes without notice, as the tables of positions did. */
static const int64_t known_versions[] = {
    VERSION(10, 2), VERSION(10, 7), VERSION(10, 8), VERSION(11, 3), VERSION(11, 8),
    VERSION(12, 4), VERSION(12, 9), VERSION(13, 6), VERSION(14, 1), VERSION(14, 6),
};

struct constants {
    v8_constant_finder *find;
    const void *context;
    bool lacks_one;
};

static int32_t find(const struct constants *constants, const char *name)
{
    char symbol[128];
    snprintf(symbol, sizeof(symbol), "v8dbg_%s", name);
    return constants->find(constants->context, symbol);
}

static uint32_t find_or(const struct constants *constants, const char *name, uint32_t otherwise)
{
    int32_t value = find(constants, name);
    return value == V8_NO_CONSTANT ? otherwise : (uint32_t)value;
}

static uint32_t need(struct constants *constants, const char *name)
{
    constants->lacks_one |= find(constants, name) == V8_NO_CONSTANT;
    return find_or(constants, name, 0);
}

static uint64_t frame_bit(const struct constants *constants, const char *name)
{
    uint32_t type = find_or(constants, name, V8_FRAME_MARKERS);
    return type < V8_FRAME_MARKERS ? UINT64_C(1) << type : 0;
}

static void make_frame_types(const struct constants *constants, struct v8_settings *settings)
{
    settings->entry_frames = frame_bit(constants, "frametype_EntryFrame") |
                             frame_bit(constants, "frametype_ConstructEntryFrame") |
                             frame_bit(constants, "frametype_CWasmEntryFrame");
    settings->wasm_frames = frame_bit(constants, "frametype_WasmFrame");
    settings->regexp_frames = frame_bit(constants, "frametype_IrregexpFrame");
    settings->exit_frames = frame_bit(constants, "frametype_BuiltinExitFrame");
}

static void make_types(struct constants *constants, struct v8_layout *layout)
{
    /* Classes and built-in constructors are functions with types of their own, which older builds do not list. */
    enum {
        CONSTRUCTOR_TYPES = 15
    };
    struct v8_settings *settings = &layout->settings;
    settings->first_function_type = need(constants, "type_JSFunction__JS_FUNCTION_TYPE");
    settings->last_function_type =
        find_or(constants, "LastJSFunctionType", settings->first_function_type + CONSTRUCTOR_TYPES);
    settings->bytecode_type = need(constants, "type_BytecodeArray__BYTECODE_ARRAY_TYPE");
    layout->shared_type = need(constants, "type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE");
    layout->script_type = need(constants, "type_Script__SCRIPT_TYPE");
    layout->scope_type = need(constants, "type_ScopeInfo__SCOPE_INFO_TYPE");
    layout->code_type = need(constants, "type_Code__CODE_TYPE");
    layout->stream_type = find_or(constants, "type_InstructionStream__INSTRUCTION_STREAM_TYPE", layout->code_type);
    layout->interpreter_data_type = need(constants, "type_InterpreterData__INTERPRETER_DATA_TYPE");
}

static void make_offsets(struct constants *constants, int64_t version, struct v8_layout *layout)
{
    struct v8_settings *settings = &layout->settings;
    settings->function_shared = need(constants, "class_JSFunction__shared__SharedFunctionInfo");
    /* The symbols of the name and the script change with their C++ types, but these fields stay together. */
    uint32_t length = need(constants, "class_SharedFunctionInfo__length__uint16_t");
    layout->shared_name = length - 24;
    settings->shared_script = length - 8;
    settings->shared_literal_id = need(constants, "class_SharedFunctionInfo__flags__int") + 4;
    layout->scope_variables = 8 + 8 * need(constants, "scopeinfo_idx_first_vars");

    settings->bytecode_data = need(constants, "class_BytecodeArray__data__uintptr_t");
    layout->bytecode_positions = version < VERSION(12, 0) ? 32 : 24;
    settings->bytecode_register = need(constants, "InterpreterBytecodeArrayRegister");
    settings->offset_register = need(constants, "InterpreterBytecodeOffsetRegister");

    settings->code_data = version <= VERSION(11, 3) ? 16 : 8;
    layout->code_start = layout->stream_type == layout->code_type
                             ? need(constants, "class_Code__instruction_start__uintptr_t")
                             : find_or(constants, "class_Code__instruction_start__Address", 40);
    layout->code_size = find_or(constants, "class_Code__instruction_size__int", 56);
    layout->deopt_literals = find_or(constants, "DeoptimizationDataLiteralArrayIndex", 2);
    layout->deopt_inlinings = find_or(constants, "DeoptimizationDataInliningPositionsIndex", 7);
    layout->deopt_shared = layout->deopt_inlinings - 1;
    layout->has_flagged_offsets = version >= VERSION(14, 0);
    layout->has_known_translations = version == VERSION(13, 6);
}

static bool is_sane(const struct v8_layout *layout)
{
    const struct v8_settings *settings = &layout->settings;
    return settings->function_shared < V8_FUNCTION_WORDS * 8 && settings->shared_script < V8_SHARED_WORDS * 8 &&
           settings->shared_literal_id < V8_SHARED_WORDS * 8 && layout->shared_name < V8_SHARED_WORDS * 8 &&
           layout->scope_variables <= MAX_FIELD_OFFSET && settings->bytecode_data <= MAX_FIELD_OFFSET &&
           layout->code_start <= MAX_FIELD_OFFSET && parser_is_bool(&layout->has_flagged_offsets) &&
           parser_is_bool(&layout->has_known_translations) && layout->bytecode_count <= V8_MAX_BYTECODES &&
           !settings->code.bytes;
}

bool v8_layout_make(v8_constant_finder *finder, const void *context, struct v8_layout *layout)
{
    struct constants constants = {finder, context, false};
    int64_t version = VERSION((int64_t)finder(context, MAJOR_SYMBOL), finder(context, MINOR_SYMBOL));
    bool is_known = false;
    for (size_t i = 0; i < ARRAY_LENGTH(known_versions); i++)
        is_known |= version == known_versions[i];
    /* Electron and Chromium compress their pointers. */
    if (!is_known || find(&constants, "TaggedSize") != 8 || find(&constants, "off_fp_function") != -16 ||
        find(&constants, "off_fp_bytecode_offset") != -40)
        return false;
    memset(layout, 0, sizeof(*layout));
    make_frame_types(&constants, &layout->settings);
    make_types(&constants, layout);
    make_offsets(&constants, version, layout);
    return !constants.lacks_one && layout->settings.entry_frames && is_sane(layout);
}

static int32_t find_in_file(const void *file, const char *name)
{
    struct elf_range symbol;
    int32_t value = 0;
    if (!symbol_table_search_exports(file, name, &symbol))
        return V8_NO_CONSTANT;
    /* One that is 0 may lie in .bss. */
    return elf_file_read_address(file, symbol.address, &value, sizeof(value)) == 0 ? value : 0;
}

static void read_bytecode_sizes(const struct elf_file *file, struct v8_layout *layout)
{
    struct elf_range sizes;
    if ((symbol_table_search_exports(file, SIZES_SYMBOL, &sizes) ||
         symbol_table_search_full(file, SIZES_SYMBOL, &sizes)) &&
        sizes.size <= sizeof(layout->bytecode_sizes) &&
        elf_file_read_address(file, sizes.address, layout->bytecode_sizes, sizes.size) == 0)
        layout->bytecode_count = (uint32_t)sizes.size / V8_OPERAND_SCALES;
}

static int serve_layout(struct parser_job *job)
{
    struct v8_layout layout;
    if (!v8_layout_make(find_in_file, job->files[0], &layout))
        return ENOEXEC;
    read_bytecode_sizes(job->files[0], &layout);
    parser_put(job->reply, &layout, sizeof(layout));
    return 0;
}

static bool accept_layout(struct cursor *reply, void *layout)
{
    parser_take(reply, layout, sizeof(struct v8_layout));
    return is_sane(layout);
}

PARSER_REQUEST(layout_request, .name = "V8's constants", .lane = PARSER_LANE_SEARCH,
               .deadline_ns = 3 * PARSER_USUAL_DEADLINE_NS, .max_reply_bytes = sizeof(struct v8_layout),
               .serve = serve_layout, .accept = accept_layout);

bool v8_layout_read(const struct elf_file *file, struct v8_layout *layout)
{
    return elf_file_find_export(file, MAJOR_SYMBOL, &(struct elf_range){0}) &&
           parser_ask(&layout_request, &(struct parser_call){.files = {file}, .result = layout}) == 0;
}
