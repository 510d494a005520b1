/* PHP's frames, functions and strings, the kernel's notes of them, and compiled patterns. */
#include "fake_process.h"
#include "runtime/php/functions.h"
#include "runtime/php/regex_frame.h"

/* The memory begins with the module API's number, and the addresses of the current frame, the empty string and the
 * server's name. */
static bool run_php(const uint8_t *bytes, size_t size)
{
    enum {
        MAX_STEPS = 16
    };
    static struct runtime_walk walk;
    uint32_t api = 0;
    memcpy(&api, bytes, MIN(size, sizeof(api)));
    if (!php_layout_of(api))
        return false;
    walk = (struct runtime_walk){0};
    *(struct php_settings *)&walk.settings = (struct php_settings){.current_frame = FAKE_BASE + 8,
                                                                   .empty_string = FAKE_BASE + 16,
                                                                   .server_name = FAKE_BASE + 24,
                                                                   .layout = *php_layout_of(api)};
    fake_process_set(bytes, size);
    if (!php_start_chain(&walk, 1, (uint64_t[ARCH_REGISTER_COUNT]){0}))
        return false;
    for (size_t i = 0; i < MAX_STEPS && php_frame_step(&walk);)
        i++;
    php_finish_chain(&walk);

    struct name_cache *functions = name_cache_new(size % 2 ? KIB : MIB);
    const struct php_frame *frames = (const struct php_frame *)(php_head_of(&walk) + 1);
    size_t methods = 0;
    for (size_t i = 0; i < php_head_of(&walk)->frame_count; i++) {
        struct cached_name first, again;
        /* As if the kernel had not been able to read its names. */
        if (php_read_function(&walk, frames[i].first & PHP_ADDRESS_MASK)) {
            const struct php_function *function = &php_chain_of(&walk)->function;
            uint64_t identity = php_identity_by_address(function, function->scope, 0);
            struct php_frame frame = {identity >> 40 << 48 | (frames[i].first & PHP_ADDRESS_MASK) |
                                          PHP_FRAME_BY_ADDRESS,
                                      identity << PHP_LINE_BITS};
            if (php_functions_find(functions, &walk, &frame, &first))
                fuzz_read_text(first.function);
        }
        if (!php_functions_find(functions, &walk, &frames[i], &first))
            continue;
        require(php_functions_find(functions, &walk, &frames[i], &again));
        require(strcmp(first.function, again.function) == 0 && strcmp(first.file, again.file) == 0);
        methods += strcmp(first.function, "Till::run") == 0 && (frames[i].second & PHP_LINE_MASK) == 7;
    }
    name_cache_free(functions);
    return methods == 2;
}

static uint64_t add_string(struct fake_heap *heap, const char *text, uint64_t hash)
{
    uint64_t string = fake_heap_reserve(heap, PHP_STRING_TEXT + strlen(text) + 1);
    fake_heap_write(heap, string, (uint64_t[]){(uint64_t)PHP_IS_STRING << 32, hash, strlen(text)}, PHP_STRING_TEXT);
    fake_heap_write(heap, string + PHP_STRING_TEXT, text, strlen(text));
    return string;
}

static uint64_t add_frame(struct fake_heap *heap, const struct php_layout *layout, uint64_t previous)
{
    uint64_t function = fake_heap_reserve(heap, PHP_FUNCTION_USER_BYTES), class = fake_heap_reserve(heap, 16);
    uint64_t op = fake_heap_reserve(heap, PHP_OP_BYTES), frame = fake_heap_reserve(heap, PHP_FRAME_BYTES);
    fake_heap_set(heap, class + PHP_CLASS_NAME, add_string(heap, "Till", 1));
    fake_heap_set(heap, op + PHP_OP_LINE, 7);
    fake_heap_set(heap, function, PHP_USER_FUNCTION);
    fake_heap_set(heap, function + PHP_FUNCTION_NAME, add_string(heap, "run", 2));
    fake_heap_set(heap, function + PHP_FUNCTION_SCOPE, class);
    fake_heap_set(heap, function + layout->op_count, 1);
    fake_heap_set(heap, function + layout->ops, op);
    fake_heap_set(heap, function + layout->file, add_string(heap, "/shop.php", 0));
    fake_heap_set(heap, frame + PHP_FRAME_OPLINE, op);
    fake_heap_set(heap, frame + PHP_FRAME_FUNCTION, function);
    fake_heap_set(heap, frame + PHP_FRAME_PREVIOUS, previous);
    return frame;
}

/* One generator yields from another. */
static void seed_php(seed_taker *take)
{
    static const uint32_t apis[] = {20210902, 20220829, 20230831, 20240924, 20250925};
    for (size_t i = 0; i < ARRAY_LENGTH(apis); i++) {
        struct fake_heap heap = {0};
        fake_heap_set(&heap, fake_heap_reserve(&heap, 32), apis[i]);
        uint64_t outer = fake_heap_reserve(&heap, PHP_GENERATOR_PARENT + 8);
        uint64_t inner = fake_heap_reserve(&heap, PHP_GENERATOR_PARENT + 8);
        uint64_t stand_in = fake_heap_reserve(&heap, PHP_FRAME_BYTES);
        uint64_t running = add_frame(&heap, php_layout_of(apis[i]), stand_in);
        fake_heap_set(&heap, stand_in + PHP_FRAME_THIS, outer);
        fake_heap_set(&heap, outer + PHP_GENERATOR_PARENT, inner);
        fake_heap_set(&heap, outer + PHP_GENERATOR_FRAME, add_frame(&heap, php_layout_of(apis[i]), 0));
        fake_heap_set(&heap, inner + PHP_GENERATOR_FRAME, running);
        fake_heap_set(&heap, FAKE_BASE + 8, running);
        take(heap.bytes, heap.size);
    }
}

FUZZ_TARGET(php, run_php, seed_php, .keeps_layout = true);

/* Its first word is the identity of the first note. */
static bool run_php_notes(const uint8_t *bytes, size_t size)
{
    static struct runtime_walk walk;
    size_t count = size / sizeof(uint64_t);
    if (!count)
        return false;
    uint64_t *words = memcpy(malloc(count * sizeof(*words)), bytes, count * sizeof(*words));
    fake_process_set(bytes, 0);
    struct name_cache *functions = name_cache_new(MIB);
    php_functions_take_notes(functions, 0, words, count);
    struct cached_name place;
    bool found = php_functions_find(functions, &walk, &(struct php_frame){0, words[0] << PHP_LINE_BITS}, &place);
    if (found)
        fuzz_read_text(place.function);
    name_cache_free(functions);
    free(words);
    return found;
}

static void seed_php_notes(seed_taker *take)
{
    static const char note[] = "\1\0\0\0\0\0\0\0\7\0\0\0\0\0\0\0{closure}\0\0\0\0\0\0\0Till\0\0\0\0/a.php\0";
    take(note, sizeof(note));
}

FUZZ_TARGET(php_notes, run_php_notes, seed_php_notes);

#ifdef ARCH_X86_64

#define REGEX_STACK 64

static bool run_regex_frame(const uint8_t *bytes, size_t size)
{
    static const struct runtime_walk walk;
    struct unwind_cursor cursor = {.pc = FAKE_BASE + 32, .known = UNWIND_ALL_REGISTERS, .interrupted = size % 2};
    cursor.registers[ARCH_STACK_REGISTER] = FAKE_BASE + REGEX_STACK;
    fake_process_set(bytes, size);
    bool stepped = regex_frame_step(&walk, &cursor, &fake_memory);
    require(stepped == (cursor.registers[ARCH_STACK_REGISTER] > FAKE_BASE + REGEX_STACK));
    return stepped;
}

static void seed_regex_frame(seed_taker *take)
{
    static const char code[] = "\x53\x41\x57\x41\x56\x41\x55\x55\x48\x89\xfb\x48\x83\xec\x10\xe8\1\0\0";
    struct fake_heap heap = {0};
    fake_heap_write(&heap, fake_heap_reserve(&heap, 4096), code, sizeof(code));
    fake_heap_set(&heap, FAKE_BASE + REGEX_STACK + 16 + 40, FAKE_BASE + sizeof(code));
    take(heap.bytes, heap.size);
}

FUZZ_TARGET(regex_frame, run_regex_frame, seed_regex_frame, .keeps_layout = true);

#endif
