#include "runtime/hotspot/layout.h"

struct finder {
    const struct vm_tables *tables;
    struct process_access *access;
    bool missing;
};

static uint64_t find(struct finder *finder, const char *type, const char *member)
{
    uint64_t value = vm_tables_find(finder->tables, type, member);
    finder->missing |= value == VM_TABLES_MISSING;
    return value;
}

static uint16_t find_small(struct finder *finder, const char *type, const char *member)
{
    uint64_t value = find(finder, type, member);
    finder->missing |= value > UINT16_MAX;
    return (uint16_t)value;
}

static struct hotspot_field field(struct finder *finder, const char *type, const char *member, uint16_t bytes)
{
    return (struct hotspot_field){find_small(finder, type, member), bytes};
}

/* `base` is 0 for a static member. Gives 0 for what cannot be read. */
static uint64_t read_member(struct finder *finder, uint64_t base, const char *type, const char *member, size_t bytes)
{
    uint64_t value = 0;
    return process_access_read(finder->access, base + find(finder, type, member), &value, bytes) ? value : 0;
}

static void find_methods(struct finder *finder, struct hotspot_settings *settings, struct hotspot_layout *layout)
{
    settings->const_method = field(finder, "Method", "_constMethod", 8);
    settings->interpreter_entry = field(finder, "Method", "_i2i_entry", 8);
    settings->sender_sp_register = layout->version == 17 ? 13 : 19;
    settings->constants = field(finder, "ConstMethod", "_constants", 8);
    settings->name_index = field(finder, "ConstMethod", "_name_index", 2);
    settings->code_size = field(finder, "ConstMethod", "_code_size", 2);
    settings->pool_holder = field(finder, "ConstantPool", "_pool_holder", 8);
    settings->class_name = field(finder, "Klass", "_name", 8);
    settings->pool_bytes = find_small(finder, "ConstantPool", NULL);
    layout->const_method_bytes = find_small(finder, "ConstMethod", NULL);
    layout->method_flags = field(finder, "ConstMethod", layout->version == 17 ? "_flags" : "_flags._flags", 2);
    layout->method_words = field(finder, "ConstMethod", "_constMethod_size", 4);
    layout->source_file_index = field(finder, "ConstantPool", "_source_file_name_index", 2);
    layout->symbol_length = field(finder, "Symbol", "_length", 2);
    layout->symbol_text = field(finder, "Symbol", "_body", 1);
}

static void find_code(struct finder *finder, struct hotspot_settings *settings, struct hotspot_layout *layout)
{
    settings->block_header_bytes = find_small(finder, "HeapBlock", NULL);
    settings->nmethod_bytes = find_small(finder, "nmethod", NULL);
    settings->blob_name = field(finder, "CodeBlob", "_name", 8);
    settings->blob_header_bytes = field(finder, "CodeBlob", "_header_size", 2);
    settings->frame_words = field(finder, "CodeBlob", "_frame_size", 4);
    settings->frame_complete = field(finder, "CodeBlob", "_frame_complete_offset", 2);
    settings->compile_id = field(finder, "nmethod", "_compile_id", 4);
    settings->original_pc = field(finder, "nmethod", "_orig_pc_offset", 4);
    layout->block_used = field(finder, "HeapBlock::Header", "_used", 1);
    layout->record_bytes = find_small(finder, "PcDesc", NULL);
    layout->record_pc = field(finder, "PcDesc", "_pc_offset", 4);
    layout->record_scope = field(finder, "PcDesc", "_scope_decode_offset", 4);
    layout->records = field(finder, "nmethod", "_scopes_pcs_offset", 4);
    if (layout->version < 25) {
        settings->code_begin = field(finder, "CodeBlob", "_code_begin", 8);
        settings->verified_entry = field(finder, "nmethod", "_verified_entry_point", 8);
        settings->deopt_handler = field(finder, "CompiledMethod", "_deopt_handler_begin", 8);
        settings->deopt_handle_handler = field(finder, "CompiledMethod", "_deopt_mh_handler_begin", 8);
        layout->nmethod_method = field(finder, "CompiledMethod", "_method", 8);
        layout->records_end = field(finder, "nmethod", "_dependencies_offset", 4);
        layout->scopes = field(finder, "CompiledMethod", "_scopes_data_begin", 8);
        layout->metadata = field(finder, "nmethod", "_metadata_offset", 4);
    } else {
        settings->code_begin = field(finder, "CodeBlob", "_code_offset", 4);
        settings->verified_entry = field(finder, "nmethod", "_verified_entry_offset", 2);
        /* From 26 calls of method handles have no handler of their own. */
        bool has_one = layout->version >= 26;
        settings->deopt_handler =
            field(finder, "nmethod", has_one ? "_deopt_handler_entry_offset" : "_deopt_handler_offset", 4);
        settings->deopt_handle_handler =
            has_one ? settings->deopt_handler : field(finder, "nmethod", "_deopt_mh_handler_offset", 4);
        layout->nmethod_method = field(finder, "nmethod", "_method", 8);
        layout->debug_base = field(finder, "nmethod", "_immutable_data", 8);
        layout->records_end = layout->scopes = field(finder, "nmethod", "_scopes_data_offset", 4);
        layout->metadata_base = field(finder, "CodeBlob", "_mutable_data", 8);
        layout->metadata = field(finder, "CodeBlob", "_relocation_size", 4);
    }
}

static void read_heaps(struct finder *finder, struct hotspot_settings *settings)
{
    uint64_t list = read_member(finder, 0, "CodeCache", "_heaps", 8);
    uint64_t count = read_member(finder, list, "GrowableArrayBase", "_len", 4);
    uint64_t items = read_member(finder, list, "GrowableArray<int>", "_data", 8);
    uint64_t heaps[HOTSPOT_MAX_HEAPS];
    if (!count || count > HOTSPOT_MAX_HEAPS ||
        !process_access_read(finder->access, items, heaps, count * sizeof(*heaps))) {
        finder->missing = true;
        return;
    }
    for (size_t i = 0; i < count; i++) {
        uint64_t memory = heaps[i] + find(finder, "CodeHeap", "_memory");
        uint64_t map = heaps[i] + find(finder, "CodeHeap", "_segmap");
        uint64_t start = read_member(finder, memory, "VirtualSpace", "_low", 8);
        uint64_t limit = read_member(finder, memory, "VirtualSpace", "_high_boundary", 8);
        settings->heaps[i] =
            (struct hotspot_heap){start, limit - start, read_member(finder, map, "VirtualSpace", "_low", 8)};
        settings->segment_shift = (uint32_t)read_member(finder, heaps[i], "CodeHeap", "_log2_segment_size", 4);
    }
    settings->code_start = read_member(finder, 0, "CodeCache", "_low_bound", 8);
    settings->code_bytes = read_member(finder, 0, "CodeCache", "_high_bound", 8) - settings->code_start;
}

/* The VM gives back the unused end of the interpreter's buffer once it has generated all of it. */
static bool read_interpreter(struct finder *finder, struct hotspot_settings *settings)
{
    enum {
        MAX_UNUSED_BYTES = 1024
    };
    uint64_t queue = read_member(finder, 0, "AbstractInterpreter", "_code", 8);
    settings->interpreter_start = read_member(finder, queue, "StubQueue", "_stub_buffer", 8);
    settings->interpreter_bytes = read_member(finder, queue, "StubQueue", "_queue_end", 4);
    uint64_t limit = read_member(finder, queue, "StubQueue", "_buffer_limit", 4);
    return settings->interpreter_bytes && limit - settings->interpreter_bytes < MAX_UNUSED_BYTES;
}

enum hotspot_readiness hotspot_layout_read(const struct vm_tables *tables, struct process_access *access,
                                           struct hotspot_settings *settings, struct hotspot_layout *layout)
{
    struct finder finder = {tables, access, false};
    *layout = (struct hotspot_layout){0};
    *settings = (struct hotspot_settings){0};
    layout->version = (uint32_t)read_member(&finder, 0, "Abstract_VM_Version", "_vm_major_version", 4);
    if (!layout->version)
        return HOTSPOT_STARTING;
    if (layout->version != 17 && layout->version != 21 && (layout->version < 25 || layout->version > 27))
        return HOTSPOT_UNKNOWN_VERSION;
    settings->call_stub_return = read_member(&finder, 0, "StubRoutines", "_call_stub_return_address", 8);
    if (!settings->call_stub_return || (!read_interpreter(&finder, settings) && !finder.missing))
        return HOTSPOT_STARTING;
    read_heaps(&finder, settings);
    find_methods(&finder, settings, layout);
    find_code(&finder, settings, layout);
    return finder.missing || !layout->record_bytes ? HOTSPOT_UNKNOWN_BUILD : HOTSPOT_READY;
}
