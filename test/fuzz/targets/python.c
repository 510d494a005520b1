/* CPython's threads, frames and objects, and its tables of lines. */
#include "fake_process.h"
#include "runtime/python/chain.h"
#include "runtime/python/functions.h"
#include "runtime/python/lines.h"

#define THREAD_POINTER 0x7000

/* The memory begins with the minor version. From 3.13 the build's own offsets follow; then comes _PyRuntime. */
#define OFFSETS_AT 8

static uint64_t runtime_address(unsigned minor)
{
    return FAKE_BASE + OFFSETS_AT + (minor >= PYTHON_OWN_OFFSETS_MINOR ? PYTHON_OWN_OFFSETS_BYTES : 0);
}

static bool read_settings(const uint8_t *bytes, size_t size, struct python_settings *settings)
{
    unsigned minor = size ? bytes[0] : 0;
    if (!python_layout_of(minor) || size < runtime_address(minor) - FAKE_BASE)
        return false;
    *settings = (struct python_settings){runtime_address(minor), 1, minor, *python_layout_of(minor)};
    return minor < PYTHON_OWN_OFFSETS_MINOR || python_layout_adopt(&settings->layout, minor, bytes + OFFSETS_AT);
}

static bool run_python(const uint8_t *bytes, size_t size)
{
    enum {
        MAX_STEPS = 16
    };
    static struct runtime_walk walk;
    walk = (struct runtime_walk){.thread_pointer = THREAD_POINTER, .tid = FAKE_PID};
    struct python_settings *settings = (struct python_settings *)&walk.settings;
    if (!read_settings(bytes, size, settings))
        return false;
    fake_process_set(bytes, size);
    python_start_search(&walk);
    for (size_t i = 0; i < MAX_STEPS && python_search_step(&walk);)
        i++;
    for (size_t i = 0; python_chain_of(&walk)->frame && i < MAX_STEPS && python_frame_step(&walk);)
        i++;
    python_finish_chain(&walk);

    struct name_cache *functions = name_cache_new(size % 2 ? KIB : MIB);
    size_t frame_words = python_frame_words(settings->minor);
    bool found = false;
    require(walk.word_count % frame_words == 0);
    for (const uint64_t *words = walk.words; words < walk.words + walk.word_count; words += frame_words) {
        struct python_frame frame = {words[0] & ~PYTHON_WORD_FLAGS, frame_words > 2 ? words[2] : 0, words[1] >> 32,
                                     (int32_t)words[1]};
        struct cached_name first, again;
        if (!python_functions_find(functions, &walk, &frame, &first))
            continue;
        require(python_functions_find(functions, &walk, &frame, &again));
        require(strcmp(first.function, again.function) == 0 && strcmp(first.file, again.file) == 0);
        require(first.line == again.line);
        found |= strchr(first.function, '.') != NULL;
    }
    name_cache_free(functions);
    return found;
}

struct maker {
    struct fake_heap heap;
    struct python_layout layout;
};

static uint64_t add_object(struct maker *maker, uint64_t flags, const char *type_name, size_t size)
{
    struct fake_heap *heap = &maker->heap;
    char name[16] = "";
    strncpy(name, type_name, sizeof(name) - 1);
    uint64_t type = fake_heap_reserve(heap, PYTHON_TYPE_FLAGS + 8), object = fake_heap_reserve(heap, size);
    fake_heap_set(heap, type + PYTHON_TYPE_FLAGS, flags);
    fake_heap_set(heap, type + PYTHON_TYPE_NAME, fake_heap_add(heap, name, sizeof(name)));
    fake_heap_set(heap, object + PYTHON_OBJECT_TYPE, type);
    return object;
}

static uint64_t add_sequence(struct maker *maker, uint64_t flags, size_t at, const void *bytes, size_t size,
                             size_t count)
{
    uint64_t object = add_object(maker, flags, "", at + size);
    fake_heap_set(&maker->heap, object + PYTHON_OBJECT_SIZE, count);
    fake_heap_write(&maker->heap, object + at, bytes, size);
    return object;
}

static uint64_t add_string(struct maker *maker, const char *text)
{
    uint64_t string = add_sequence(maker, 1U << 28, maker->layout.ascii_text, text, strlen(text) + 1, strlen(text));
    fake_heap_set(&maker->heap, string + PYTHON_STRING_STATE, PYTHON_STRING_COMPACT | PYTHON_STRING_ASCII | 4);
    return string;
}

static uint64_t add_dict(struct maker *maker, uint64_t value)
{
    uint64_t dict = add_object(maker, 1U << 29, "", PYTHON_DICT_KEYS + 8), keys[] = {1, 8, 0, 0, 1, 0, 0, 0, value};
    fake_heap_set(&maker->heap, dict + PYTHON_DICT_KEYS, fake_heap_add(&maker->heap, keys, sizeof(keys)));
    return dict;
}

static uint64_t add_code(struct maker *maker, const char *name, uint64_t file)
{
    static const uint8_t lines[] = {0xd9, 1, 2, 0xe8, 2, 0x80, 1, 4};
    struct fake_heap *heap = &maker->heap;
    uint64_t code = add_object(maker, 0, "code", PYTHON_CODE_BYTES);
    fake_heap_set(heap, code + maker->layout.code_first_line, 10);
    fake_heap_set(heap, code + maker->layout.code_name, add_string(maker, name));
    fake_heap_set(heap, code + maker->layout.code_file, file);
    fake_heap_set(heap, code + maker->layout.code_lines,
                  add_sequence(maker, 1U << 27, PYTHON_BYTES_DATA, lines, sizeof(lines), sizeof(lines)));
    return code;
}

/* A module with a class with a static method, within which the code is defined. */
static uint64_t add_globals(struct maker *maker, uint64_t code, uint64_t file)
{
    struct fake_heap *heap = &maker->heap;
    uint64_t outer = add_code(maker, "outer", file), constants[] = {code, add_string(maker, "A.outer.<locals>.run")};
    uint64_t tuple = add_sequence(maker, 1U << 26, PYTHON_OBJECT_SIZE + 8, constants, sizeof(constants), 2);
    fake_heap_set(heap, outer + PYTHON_CODE_CONSTANTS, tuple);
    uint64_t function = add_object(maker, 0, "function", 112), wrapper = add_object(maker, 0, "staticmethod", 24);
    fake_heap_set(heap, function + maker->layout.function_code, outer);
    fake_heap_set(heap, wrapper + PYTHON_OBJECT_SIZE, function);
    uint64_t class = add_object(maker, 1U << 31, "", PYTHON_TYPE_DICT + 8);
    fake_heap_set(heap, class + PYTHON_TYPE_DICT, add_dict(maker, wrapper));
    return add_dict(maker, class);
}

/* Any small offsets will do, since the objects are laid out by whatever is read from them. */
static void write_own_offsets(struct maker *maker, unsigned minor)
{
    uint64_t offsets[PYTHON_OWN_OFFSETS_BYTES / 8] = {0, (3 << 8 | minor) << 16};
    memcpy(offsets, "xdebugpy", sizeof(*offsets));
    for (size_t i = 3; i < ARRAY_LENGTH(offsets); i++)
        offsets[i] = 16 + i % 8 * 8;
    fake_heap_write(&maker->heap, FAKE_BASE + OFFSETS_AT, offsets, sizeof(offsets));
}

static void seed_python(seed_taker *take)
{
    for (unsigned minor = PYTHON_OLDEST_MINOR; minor <= PYTHON_NEWEST_MINOR; minor++) {
        struct maker maker = {0};
        struct fake_heap *heap = &maker.heap;
        fake_heap_set(heap, fake_heap_reserve(heap, runtime_address(minor) - FAKE_BASE + 80), minor);
        if (minor >= PYTHON_OWN_OFFSETS_MINOR)
            write_own_offsets(&maker, minor);
        struct python_settings settings;
        require(read_settings(heap->bytes, heap->size, &settings));
        const struct python_layout layout = maker.layout = settings.layout;

        bool is_light = minor >= PYTHON_LIGHT_FRAMES_MINOR;
        uint64_t file = add_string(&maker, "main.py"), code = add_code(&maker, is_light ? "A.run" : "run", file);
        uint64_t interpreter = fake_heap_reserve(heap, 80), thread = fake_heap_reserve(heap, 184);
        uint64_t frame = fake_heap_reserve(heap, PYTHON_FRAME_OBJECT_BYTES), record = fake_heap_reserve(heap, 16);
        fake_heap_set(heap, settings.runtime + layout.runtime_interpreters, interpreter);
        fake_heap_set(heap, interpreter + layout.interpreter_threads, thread);
        fake_heap_set(heap, thread + layout.thread_id, THREAD_POINTER);
        fake_heap_set(heap, thread + layout.thread_frame, minor == 11 || minor == 12 ? record : frame);
        fake_heap_set(heap, record + layout.record_frame, frame);
        fake_heap_set(heap, frame + layout.frame_code, code);
        fake_heap_set(heap, frame + layout.frame_instruction, is_light ? code + layout.code_instructions + 2 : 2);
        if (!is_light)
            fake_heap_set(heap, frame + PYTHON_FRAME_GLOBALS, add_globals(&maker, code, file));
        take(heap->bytes, heap->size);
    }
}

FUZZ_TARGET(python, run_python, seed_python, .keeps_layout = true);

static bool run_python_lines(const uint8_t *bytes, size_t size)
{
    static const int32_t offsets[] = {INT32_MIN, -2, 0, 2, 40, 1000, INT32_MAX};
    static const uint32_t first_lines[] = {1, INT32_MAX, UINT32_MAX};
    bool found = false;
    for (unsigned minor = 9; minor <= 11; minor++) {
        struct python_lines lines = {minor, first_lines[size % ARRAY_LENGTH(first_lines)], bytes, size};
        for (size_t i = 0; i < ARRAY_LENGTH(offsets); i++)
            found |= python_line_at(&lines, offsets[i]) > 0;
    }
    return found;
}

FUZZ_TARGET(python_lines, run_python_lines, .texts = TEXTS("\x02\x01\x04\xff\x06\x80", "\xd9\x01\x02\xe8\x42\x01"));
