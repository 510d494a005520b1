/* What one libcoreclr.so says about itself. .NET 10 describes its structures for debuggers; 8 and 9 lack most of that,
 * and their offsets are those of the usual builds for x86-64. */
#pragma once

#include "runtime/code_fragments.h"
#include "runtime/runtime.h"

/* X(field, the descriptor's type and member, the offsets in 8 and in 9) */
/* clang-format off */
#define DOTNET_OFFSETS(X)                                                              \
    X(fragment_begin,    "RangeSectionFragment", "RangeBegin",                8,    8)   \
    X(fragment_end,      "RangeSectionFragment", "RangeEndOpen",              16,   16)  \
    X(fragment_section,  "RangeSectionFragment", "RangeSection",              24,   24)  \
    X(section_flags,     "RangeSection",         "Flags",                     16,   16)  \
    X(section_module,    "RangeSection",         "R2RModule",                 32,   32)  \
    X(section_heap,      "RangeSection",         "HeapList",                  40,   40)  \
    X(heap_base,         "CodeHeapListNode",     "MapBase",                   32,   32)  \
    X(heap_map,          "CodeHeapListNode",     "HeaderMap",                 40,   40)  \
    X(header_method,     "RealCodeHeader",       "MethodDesc",                24,   24)  \
    X(method_token,      "MethodDesc",           "Flags3AndTokenRemainder",   0,    0)   \
    X(method_index,      "MethodDesc",           "ChunkIndex",                2,    2)   \
    X(method_flags,      "MethodDesc",           "Flags",                     6,    6)   \
    X(chunk_bytes,       "MethodDescChunk",      "!",                         24,   24)  \
    X(chunk_token,       "MethodDescChunk",      "FlagsAndTokenRange",        18,   18)  \
    X(table_module,      "MethodTable",          "Module",                    24,   24)  \
    X(module_assembly,   "Module",               "PEAssembly",                272,  280) \
    X(module_compiled,   "Module",               "ReadyToRunInfo",            1152, 984) \
    X(assembly_image,    "PEAssembly",           "PEImage",                   8,    8)   \
    X(image_layout,      "PEImage",              "LoadedImageLayout",         120,  120) \
    X(layout_base,       "PEImageLayout",        "Base",                      8,    8)   \
    X(layout_flags,      "PEImageLayout",        "Flags",                     20,   20)  \
    X(compiled_composite, "ReadyToRunInfo",      "CompositeInfo",             40,   40)  \
    X(compiled_functions, "ReadyToRunInfo",      "RuntimeFunctions",          80,   80)  \
    X(compiled_count,    "ReadyToRunInfo",       "NumRuntimeFunctions",       88,   88)  \
    X(compiled_methods,  "ReadyToRunInfo",       "EntryPointToMethodDescMap", 432,  432) \
    X(map_buckets,       "HashMap",              "Buckets",                   16,   16)
/* clang-format on */

struct dotnet_layout {
#define DOTNET_FIELD(field, ...) uint16_t field;
    DOTNET_OFFSETS(DOTNET_FIELD)
};

/* Addresses are as linked. */
struct dotnet_findings {
    uint64_t major; /* 0 if the layout is not known */
    uint64_t debugger_table;
    struct dotnet_layout layout;
    struct code_fragments monitor_entries; /* before 10 `lock` calls these, with no managed frame between */
};

struct dotnet_module {
    struct runtime_module module;
    const struct code_source *source;
    struct dotnet_findings findings;
};

/* `descriptor` is the runtime's JSON, which only 10 needs. False for a version that is not known. */
bool dotnet_layout_make(struct dotnet_layout *layout, uint64_t major, const char *descriptor);

/* NULL also for a version that is not known, which a perf map may then serve. */
struct runtime_module *dotnet_analyse(struct runtime_context *context, struct module *module);
