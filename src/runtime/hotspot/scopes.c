#include "runtime/hotspot/scopes.h"

#include "runtime/hotspot/encodings.h"
#include "runtime/hotspot/identity.h"

#define MAX_RECORDS (1U << 20)

/* Freed code keeps its bytes for a while, though the methods that it names may be gone. */
static bool is_alive(const struct hotspot_layout *layout, struct runtime_walk *walk, uint64_t nmethod,
                     uint32_t compile_id)
{
    const struct hotspot_settings *settings = hotspot_settings_of(walk);
    uint64_t blob = 0;
    return hotspot_find_blob(walk, nmethod, &blob) == HOTSPOT_FOUND && blob == nmethod &&
           hotspot_read_field(walk, nmethod - settings->block_header_bytes, layout->block_used) &&
           hotspot_is_nmethod(walk, nmethod) && hotspot_read_field(walk, nmethod, layout->nmethod_method) &&
           hotspot_read_field(walk, nmethod, settings->compile_id) == compile_id;
}

static uint64_t read_base(struct runtime_walk *walk, uint64_t nmethod, struct hotspot_field base)
{
    return base.bytes ? hotspot_read_field(walk, nmethod, base) : nmethod;
}

/* The scope of the first record at or after the offset, or 0. Calls and safepoints have a record of their own. */
static uint32_t find_scope(const struct hotspot_layout *layout, struct runtime_walk *walk, uint64_t nmethod,
                           uint32_t code_offset)
{
    uint64_t base = read_base(walk, nmethod, layout->debug_base);
    uint64_t records = hotspot_read_place(walk, nmethod, layout->records, base);
    uint64_t count = (hotspot_read_place(walk, nmethod, layout->records_end, base) - records) / layout->record_bytes;
    if (count > MAX_RECORDS || code_offset > INT32_MAX)
        return 0;
    uint64_t low = 0, high = count;
    while (low < high) {
        uint64_t middle = (low + high) / 2;
        int32_t offset = (int32_t)hotspot_read_field(walk, records + middle * layout->record_bytes, layout->record_pc);
        if (offset < (int32_t)code_offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count ? (uint32_t)hotspot_read_field(walk, records + low * layout->record_bytes, layout->record_scope)
                       : 0;
}

static bool find_line(struct hotspot_methods *methods, struct runtime_walk *walk, uint64_t address,
                      uint32_t bytecode_index, struct hotspot_line *line)
{
    const struct hotspot_method *method =
        hotspot_methods_find(methods, walk, address, hotspot_fingerprint(walk, address));
    if (method)
        *line = hotspot_methods_line(methods, method, bytecode_index);
    return method;
}

/* Each scope begins with its caller's offset, its method's number and its bytecode index, the last two from 1. */
static size_t read_chain(struct hotspot_methods *methods, struct runtime_walk *walk, uint64_t nmethod, uint32_t scope,
                         struct hotspot_line lines[HOTSPOT_MAX_SCOPES])
{
    const struct hotspot_layout *layout = &methods->layout;
    uint64_t scopes = hotspot_read_place(walk, nmethod, layout->scopes, read_base(walk, nmethod, layout->debug_base));
    uint64_t metadata =
        hotspot_read_place(walk, nmethod, layout->metadata, read_base(walk, nmethod, layout->metadata_base));
    size_t count = 0;
    for (; scope; count++) {
        uint8_t bytes[15];
        if (count == HOTSPOT_MAX_SCOPES || !runtime_read(walk, scopes + scope, bytes, sizeof(bytes)))
            return 0;
        struct hotspot_stream stream = {bytes, sizeof(bytes), layout->version, false};
        scope = hotspot_stream_number(&stream);
        uint64_t number = hotspot_stream_number(&stream);
        /* 0 is the method's entry, where a synchronized one takes its lock. */
        uint32_t bytecode = hotspot_stream_number(&stream);
        if (!number || !find_line(methods, walk, hotspot_read_word(walk, metadata + (number - 1) * 8),
                                  bytecode ? bytecode - 1 : 0, &lines[count]))
            return 0;
    }
    return count;
}

size_t hotspot_scopes_read(struct hotspot_methods *methods, struct runtime_walk *walk, uint64_t nmethod,
                           uint32_t compile_id, uint32_t code_offset, struct hotspot_line lines[HOTSPOT_MAX_SCOPES])
{
    const struct hotspot_layout *layout = &methods->layout;
    if (!is_alive(layout, walk, nmethod, compile_id))
        return 0;
    uint32_t scope = find_scope(layout, walk, nmethod, code_offset);
    size_t count =
        scope ? read_chain(methods, walk, nmethod, scope, lines)
              : find_line(methods, walk, hotspot_read_field(walk, nmethod, layout->nmethod_method), UINT32_MAX, lines);
    return is_alive(layout, walk, nmethod, compile_id) ? count : 0;
}
