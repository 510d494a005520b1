/* HotSpot's tables of its own structures, its frames, methods and debug records, and its encodings. */
#include "fake_process.h"
#include "runtime/hotspot/encodings.h"
#include "runtime/hotspot/frame_scan.h"
#include "runtime/hotspot/frames.h"
#include "runtime/hotspot/step.h"
#include "runtime/hotspot/unloading.h"

/* The memory begins with these variables. */
static const char *const exports[] = {
    "gHotSpotVMStructs",
    "gHotSpotVMStructEntryArrayStride",
    "gHotSpotVMStructEntryTypeNameOffset",
    "gHotSpotVMStructEntryFieldNameOffset",
    "gHotSpotVMStructEntryIsStaticOffset",
    "gHotSpotVMStructEntryOffsetOffset",
    "gHotSpotVMStructEntryAddressOffset",
    "gHotSpotVMTypes",
    "gHotSpotVMTypeEntryArrayStride",
    "gHotSpotVMTypeEntryTypeNameOffset",
    "gHotSpotVMTypeEntrySizeOffset",
};

typeof(elf_file_find_export) __real_elf_file_find_export, __wrap_elf_file_find_export;
bool __wrap_elf_file_find_export(const struct elf_file *file, const char *name, struct elf_range *symbol)
{
    for (size_t i = 0; !file && i < ARRAY_LENGTH(exports); i++) {
        *symbol = (struct elf_range){.address = 8 * i};
        if (strcmp(exports[i], name) == 0)
            return true;
    }
    return file && __real_elf_file_find_export(file, name, symbol);
}

static bool run_hotspot_tables(const uint8_t *bytes, size_t size)
{
    fake_process_set(bytes, size);
    struct vm_tables *tables = vm_tables_read(NULL, FAKE_BASE, NULL);
    struct hotspot_settings settings;
    struct hotspot_layout layout;
    struct hotspot_unloading unloading;
    bool is_ready = hotspot_layout_read(tables, NULL, &settings, &layout) == HOTSPOT_READY;
    require(!is_ready || layout.record_bytes);
    hotspot_unloading_init(&unloading, tables, NULL);
    vm_tables_free(tables);
    return is_ready && unloading.counter;
}

/* A word that does not begin with an underscore names the type of the members after it. */
static const char members[] =
    "Abstract_VM_Version _vm_major_version StubRoutines _call_stub_return_address AbstractInterpreter _code "
    "CodeCache _heaps _low_bound _high_bound PerfMemory _start _top StubQueue _stub_buffer _queue_end _buffer_limit "
    "GrowableArrayBase _len GrowableArray<int> _data CodeHeap _memory _segmap _log2_segment_size "
    "VirtualSpace _low _high_boundary Method _constMethod _i2i_entry Klass _name Symbol _length _body HeapBlock "
    "ConstMethod _constants _name_index _code_size _flags _flags._flags _constMethod_size HeapBlock::Header _used "
    "ConstantPool _pool_holder _source_file_name_index PcDesc _pc_offset _scope_decode_offset "
    "CodeBlob _name _header_size _frame_size _frame_complete_offset _code_begin _code_offset _mutable_data "
    "_relocation_size CompiledMethod _deopt_handler_begin _deopt_mh_handler_begin _method _scopes_data_begin "
    "nmethod _compile_id _orig_pc_offset _scopes_pcs_offset _verified_entry_point _dependencies_offset "
    "_metadata_offset _verified_entry_offset _deopt_handler_offset _deopt_mh_handler_offset _method _immutable_data "
    "_scopes_data_offset _deopt_handler_entry_offset";
#define STATIC_MEMBERS 8

static void take_tables(seed_taker *take, uint64_t version)
{
    static const struct {
        uint32_t head[5];
        char name[28];
    } counter = {{48, 20, 0, 0, 40}, "java.cls.unloadedClasses"};
    struct fake_heap heap = {0};
    uint64_t variables = fake_heap_reserve(&heap, 8 * ARRAY_LENGTH(exports));
    /* One object serves as every structure: a count of 1, and a pointer to a list with itself in it. */
    uint64_t object = fake_heap_reserve(&heap, 24), data = fake_heap_add(&heap, &counter, sizeof(counter));
    fake_heap_write(&heap, object, (uint64_t[]){1, object + 16, object}, 24);
    const uint64_t statics[STATIC_MEMBERS] = {version, 1, object, object, 1, 2, data, data + sizeof(counter)};
    uint64_t first_static = fake_heap_add(&heap, statics, sizeof(statics));
    uint64_t symbols = fake_heap_add(&heap, members, sizeof(members)), type = 0;

    uint64_t entries[64][4] = {0}, types[24][2] = {0};
    size_t entry_count = 0, type_count = 0;
    char *text = (char *)heap.bytes + (symbols - FAKE_BASE);
    for (char *rest = text, *word; (word = strsep(&rest, " "));) {
        uint64_t name = symbols + (word - text);
        if (word[0] != '_') {
            memcpy(types[type_count++], (uint64_t[]){type = name, 16}, sizeof(*types));
            continue;
        }
        bool is_static = entry_count < STATIC_MEMBERS;
        uint64_t place = is_static ? first_static + 8 * entry_count : strcmp(word, "_data") == 0 ? 8 : 0;
        memcpy(entries[entry_count++], (uint64_t[]){type, name, is_static, place}, sizeof(*entries));
    }
    uint64_t first_entry = fake_heap_add(&heap, entries, sizeof(entries));
    const uint64_t values[] = {first_entry, 32, 0, 8, 16, 24, 24, fake_heap_add(&heap, types, sizeof(types)), 16, 0, 8};
    fake_heap_write(&heap, variables, values, sizeof(values));
    take(heap.bytes, (heap.size + 4095) / 4096 * 4096); /* they are read in whole pages */
}

static void seed_hotspot_tables(seed_taker *take)
{
    take_tables(take, 17);
    take_tables(take, 25);
    take_tables(take, 27);
}

FUZZ_TARGET(hotspot_tables, run_hotspot_tables, seed_hotspot_tables, .keeps_layout = true);

/* A JVM's memory, with structures of our own that have what is read of the real ones. */
struct made_blob {
    uint64_t used, name, header_bytes, frame_words, frame_complete, code_begin, compile_id, verified_entry;
    uint64_t deopt_handler, original_pc, method, records, records_end, scopes, metadata;
    uint8_t code[136];
};

struct made_jvm {
    struct unwind_cursor cursor;
    uint64_t version;
    uint64_t stack[24];
    struct {
        uint64_t const_method, constants, name_index, code_size, flags, words;
        uint8_t code_and_lines[16];
    } method;
    struct {
        uint64_t holder, source_file_index, symbols[2];
    } pool;
    struct {
        uint64_t length;
        char text[16];
    } symbol;
    int32_t records[4][2];
    uint8_t scopes[48];
    uint64_t metadata;
    uint8_t segment_map[8];
    uint8_t interpreter[16];
    struct made_blob blobs[2];
};

#define ADDRESS(member) (FAKE_BASE + offsetof(struct made_jvm, member))
/* NOLINTBEGIN(bugprone-macro-parentheses): offsetof allows none */
#define FIELD(owner, member, bytes)                   \
    {                                                 \
        ADDRESS(owner.member) - ADDRESS(owner), bytes \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
#define BLOB_FIELD(member, bytes)                     \
    {                                                 \
        offsetof(struct made_blob, member) - 8, bytes \
    }
#define NMETHOD_BYTES 112

static const struct hotspot_settings made_settings = {
    .heaps = {{ADDRESS(blobs), 2 * sizeof(struct made_blob), ADDRESS(segment_map)}},
    .code_start = ADDRESS(interpreter),
    .code_bytes = KIB,
    .interpreter_start = ADDRESS(interpreter),
    .interpreter_bytes = 16,
    .call_stub_return = ADDRESS(interpreter) + 900,
    .segment_shift = 6,
    .block_header_bytes = 8,
    .nmethod_bytes = NMETHOD_BYTES,
    .blob_name = BLOB_FIELD(name, 8),
    .blob_header_bytes = BLOB_FIELD(header_bytes, 2),
    .frame_words = BLOB_FIELD(frame_words, 4),
    .frame_complete = BLOB_FIELD(frame_complete, 2),
    .code_begin = BLOB_FIELD(code_begin, 8),
    .compile_id = BLOB_FIELD(compile_id, 4),
    .verified_entry = BLOB_FIELD(verified_entry, 2),
    .deopt_handler = BLOB_FIELD(deopt_handler, 4),
    .deopt_handle_handler = BLOB_FIELD(deopt_handler, 4),
    .original_pc = BLOB_FIELD(original_pc, 4),
    .const_method = FIELD(method, const_method, 8),
    .constants = FIELD(method, constants, 8),
    .name_index = FIELD(method, name_index, 2),
    .code_size = FIELD(method, code_size, 2),
    .pool_holder = FIELD(pool, holder, 8),
    .class_name = FIELD(pool, symbols[1], 8),
    .pool_bytes = ADDRESS(pool.symbols) - ADDRESS(pool),
};

static const struct hotspot_layout made_layout = {
    .const_method_bytes = ADDRESS(method.code_and_lines) - ADDRESS(method),
    .record_bytes = 8,
    .block_used = {0, 1},
    .method_flags = FIELD(method, flags, 2),
    .method_words = FIELD(method, words, 4),
    .source_file_index = FIELD(pool, source_file_index, 2),
    .symbol_length = FIELD(symbol, length, 2),
    .symbol_text = FIELD(symbol, text, 1),
    .nmethod_method = BLOB_FIELD(method, 8),
    .records = BLOB_FIELD(records, 8),
    .records_end = BLOB_FIELD(records_end, 8),
    .scopes = BLOB_FIELD(scopes, 8),
    .metadata = BLOB_FIELD(metadata, 8),
    .record_pc = {0, 4},
    .record_scope = {4, 4},
};

static bool run_hotspot(const uint8_t *bytes, size_t size)
{
    enum {
        MAX_DEPTH = 8
    };
    static struct runtime_walk walk;
    static struct runtime_stack stack;
    struct made_jvm jvm;
    if (size < sizeof(jvm))
        return false;
    memcpy(&jvm, bytes, sizeof(jvm));
    fake_process_set(bytes, size);
    walk = (struct runtime_walk){.tid = FAKE_PID};
    memcpy(&walk.settings, &made_settings, sizeof(made_settings));
    hotspot_step_of(&walk)->memory = &fake_memory;
    jvm.cursor.interrupted &= 1;
    while (walk.depth < MAX_DEPTH && hotspot_step_frame(&walk, &jvm.cursor) == UNWIND_CONTINUE)
        walk.depth++;
    require(walk.word_count <= 2 * (walk.depth + 1));

    struct hotspot_layout layout = made_layout;
    layout.version = jvm.version & 1 ? 17 : 21;
    struct hotspot_frames frames;
    hotspot_frames_init(&frames, &layout);
    struct runtime_symbols *symbols = runtime_symbols_new("[java]", 64 * KIB);
    for (size_t word = 0; word < walk.word_count; word += 2) {
        size_t depth = stack.depth;
        if (!hotspot_frames_add(&frames, &walk, walk.words + word, UINT64_MAX, symbols, &stack))
            require(stack.depth == depth);
    }
    bool has_inlining = stack.depth > walk.word_count / 2;
    runtime_stack_clear(&stack);
    runtime_symbols_free(symbols);
    hotspot_frames_clear(&frames);
    return has_inlining;
}

/* A stub, called by compiled code with an inlined method, called by an interpreted one. */
static void seed_hotspot(seed_taker *take)
{
    struct made_jvm jvm = {
        .cursor = {.pc = ADDRESS(blobs[1].code[16]), .known = UNWIND_ALL_REGISTERS, .interrupted = true},
        .version = 17,
        .stack = {[1] = ADDRESS(blobs[0].code[20]),
                  ADDRESS(stack[14]),
                  ADDRESS(interpreter[8]),
                  [6] = ADDRESS(method.code_and_lines[1]),
                  [11] = ADDRESS(method),
                  [15] = made_settings.call_stub_return},
        .method = {ADDRESS(method), ADDRESS(pool), 1, 4, 1, 8, {[4] = 0x05, 0x11}},
        .pool = {ADDRESS(pool), 1, {0, ADDRESS(symbol)}},
        .symbol = {8, "app/Main"},
        .records = {{-1, 0}, {8, 1}, {40, 6}, {INT32_MAX, 0}},
        .scopes = {0, 0, 1, 2, 1, 0, 1, 1, 3, 1, 0},
        .metadata = ADDRESS(method),
        .segment_map = {0, 1, 2, 3, 0, 1, 2, 3},
    };
    jvm.cursor.registers[ARCH_STACK_REGISTER] = ADDRESS(stack);
    jvm.blobs[0] = (struct made_blob){.used = 1,
                                      .header_bytes = NMETHOD_BYTES,
                                      .frame_words = 2,
                                      .code_begin = ADDRESS(blobs[0].code),
                                      .method = ADDRESS(method),
                                      .records = ADDRESS(records),
                                      .records_end = ADDRESS(scopes),
                                      .scopes = ADDRESS(scopes),
                                      .metadata = ADDRESS(metadata)};
    jvm.blobs[1] = (struct made_blob){.used = 1, .name = ADDRESS(symbol.text), .frame_words = 2};
    take(&jvm, sizeof(jvm));

    /* The same, stopped in the compiled code. */
    jvm.cursor.pc = jvm.stack[1];
    jvm.cursor.registers[ARCH_STACK_REGISTER] = ADDRESS(stack[2]);
    take(&jvm, sizeof(jvm));
}

FUZZ_TARGET(hotspot, run_hotspot, seed_hotspot, .keeps_layout = true);

static bool run_hotspot_arm64_code(const uint8_t *bytes, size_t size)
{
    struct hotspot_scan scan = {0};
    memcpy(scan.code, bytes, MIN(size, sizeof(scan.code)));
    for (size_t i = HOTSPOT_SCAN_BEHIND; i < ARRAY_LENGTH(scan.code) && hotspot_scan_instruction(&scan, scan.code[i]);)
        i++;
    hotspot_scan_finish(&scan);
    require(scan.record != HOTSPOT_RECORD_ON_TOP || (scan.offset >= 0 && scan.offset <= HOTSPOT_MAX_PUSHED_BYTES));
    return scan.record != HOTSPOT_RECORD_ON_TOP;
}

static void seed_hotspot_arm64_code(seed_taker *take)
{
    static const uint32_t code[] = {[HOTSPOT_SCAN_BEHIND] = 0xa9bf27ff, 0xd63f0100, 0x910043ff, 0xa9437bfd, 0xd65f03c0};
    take(code, sizeof(code));
}

FUZZ_TARGET(hotspot_arm64_code, run_hotspot_arm64_code, seed_hotspot_arm64_code);

static bool run_hotspot_encodings(const uint8_t *bytes, size_t size)
{
    bool found = false;
    for (uint32_t version = 17; version <= 21; version += 4) {
        struct hotspot_stream stream = {bytes, size, version, false};
        found |= hotspot_line_of(&stream, 3) > 0;
        while (!stream.failed && stream.left)
            hotspot_stream_number(&stream);
        require(stream.left <= size && stream.bytes <= bytes + size);
    }
    char *text = fuzz_text(bytes, size);
    hotspot_text_to_utf8(text);
    hotspot_class_to_source_form(text);
    require(strlen(text) <= size);
    free(text);
    return found;
}

static void seed_hotspot_encodings(seed_taker *take)
{
    static const char lines[] = "\x05\x11\xff\x02\xc2\x01\x09";
    static const char name[] = "\x01java/A$$Lambda$1+0x0000000801001234\x01\xed\xa0\xbd\xed\xb8\x80";
    take(lines, sizeof(lines));
    take(name, sizeof(name));
}

FUZZ_TARGET(hotspot_encodings, run_hotspot_encodings, seed_hotspot_encodings);
