/* Ruby's execution contexts, frames, methods, classes and tables of lines. */
#include "fake_process.h"
#include "runtime/ruby/blocked_thread.h"
#include "runtime/ruby/places.h"

/* The memory begins with the version, the VM's address and the table of symbols. It ends with a native stack. */
#define VM_POINTER (FAKE_BASE + 8)
#define SYMBOL_TABLE (FAKE_BASE + 16)
#define STACK_POINTER (FAKE_BASE + 4096 - 32)

static bool run_ruby(const uint8_t *bytes, size_t size)
{
    static const struct ruby_variables variables = {{FAKE_BASE, SYMBOL_TABLE}, 2, VM_POINTER, 0};
    static struct runtime_walk walk;
    const struct ruby_layout *layout = size > 1 ? ruby_layout_of(RUBY_VERSION(bytes[0], bytes[1])) : NULL;
    if (!layout)
        return false;
    walk = (struct runtime_walk){.stack_pointer = STACK_POINTER};
    *(struct ruby_settings *)&walk.settings = (struct ruby_settings){1, *layout};
    fake_process_set(bytes, size);
    ruby_read_blocked_thread(&walk);

    struct name_cache *places = name_cache_new(size % 2 ? KIB : MIB);
    struct ruby_objects objects = {.variables = &variables};
    size_t word = 2, found = 0;
    for (struct ruby_frame frame; ruby_frame_next(&walk, &word, &frame);) {
        struct cached_name first, again;
        if (!ruby_places_find(places, &objects, &walk, &frame, &first))
            continue;
        require(ruby_places_find(places, &objects, &walk, &frame, &again));
        require(strcmp(first.function, again.function) == 0 && strcmp(first.file, again.file) == 0);
        require(first.line == again.line);
        found += (strcmp(first.function, "block in Cart.+") == 0 || strcmp(first.function, "Cart.+") == 0) &&
                 strcmp(first.file, "/cart.rb") == 0 && first.line == 12;
    }
    require(word == walk.word_count);
    name_cache_free(places);
    return found == 2;
}

/* Ids are operators' here, so that the table of symbols stays short. */
enum {
    ID_PATH = 1,
    ID_ATTACHED = 2,
    CODE = 0x5000,
    CODE_WORDS = 60,
};

struct maker {
    struct fake_heap heap;
    const struct ruby_layout *layout;
};

#define ADD_WORDS(maker, ...) \
    fake_heap_add(&(maker)->heap, (uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}))

static uint64_t add_string(struct maker *maker, const char *text)
{
    uint64_t string = ADD_WORDS(maker, RUBY_TYPE_STRING | strlen(text) << 14, 0, strlen(text), 0, 0);
    fake_heap_write(&maker->heap, string + maker->layout->embedded_text, text, strlen(text) + 1);
    return string;
}

static void add_symbols(struct maker *maker)
{
    uint64_t entries[2 * '+' + 1] = {[2 * ID_PATH] = add_string(maker, "__classpath__"),
                                     [2 * ID_ATTACHED] = add_string(maker, "__attached__"),
                                     [2 * '+'] = add_string(maker, "+")};
    uint64_t elements = fake_heap_add(&maker->heap, entries, sizeof(entries));
    uint64_t part = ADD_WORDS(maker, RUBY_TYPE_ARRAY, 0, ARRAY_LENGTH(entries), 0, elements);
    fake_heap_set(&maker->heap, SYMBOL_TABLE + 16, ADD_WORDS(maker, RUBY_TYPE_ARRAY | 0xa000, 0, part, 0, 0));
}

/* The shape whose number is an id has that one variable. */
static void add_shapes(struct maker *maker)
{
    uint64_t shapes = ADD_WORDS(maker, 0, 0, 0, (uint64_t)UINT32_MAX << 32, 0, ID_PATH, 1, 0, 0, ID_ATTACHED, 1, 0);
    fake_heap_set(&maker->heap, VM_POINTER, ADD_WORDS(maker, shapes, shapes));
}

static uint64_t add_class(struct maker *maker, uint64_t id, uint64_t value)
{
    const struct ruby_layout *layout = maker->layout;
    struct fake_heap *heap = &maker->heap;
    uint64_t class = fake_heap_reserve(heap, 160);
    fake_heap_set(heap, class, RUBY_TYPE_CLASS | (id == ID_ATTACHED ? layout->singleton_flag : 0) | id << 32);
    uint64_t entry = ADD_WORDS(maker, 0, id, value), table = ADD_WORDS(maker, 0, 0, 0, 0, 0, 1, entry);
    fake_heap_set(heap, class + 24, ADD_WORDS(maker, 0, table));
    fake_heap_set(heap, class + 32, entry + 16);
    if (layout->class_path)
        fake_heap_set(heap, class + (id == ID_ATTACHED ? layout->class_attached : layout->class_path), value);
    return class;
}

/* Line 11, and line 12 from word 56. */
static uint64_t add_iseq(struct maker *maker, const char *label)
{
    const uint64_t ones = 0x0102040810204081;
    const int32_t entries[] = {11, 0, 0, 12, 0, 0};
    struct fake_heap *heap = &maker->heap;
    uint64_t body = fake_heap_reserve(heap, RUBY_BODY_BYTES), lines = body + maker->layout->body_lines;
    fake_heap_set(heap, body + RUBY_BODY_SIZE, CODE_WORDS);
    fake_heap_set(heap, body + RUBY_BODY_CODE, CODE);
    fake_heap_set(heap, body + RUBY_BODY_PATH, add_string(maker, "/cart.rb"));
    fake_heap_set(heap, body + RUBY_BODY_BASE_LABEL, add_string(maker, "+"));
    fake_heap_set(heap, body + RUBY_BODY_LABEL, add_string(maker, label));
    fake_heap_set(heap, lines, fake_heap_add(heap, entries, sizeof(entries)));
    fake_heap_set(heap, lines + 16, 2);
    fake_heap_set(heap, lines + 24, ADD_WORDS(maker, ones, ones, ones, ones, ones, ones, 1, 0, 4));
    fake_heap_reserve(heap, 56);
    return ADD_WORDS(maker, RUBY_MEMO_ISEQ, 0, body);
}

static void add_frame(struct maker *maker, uint64_t iseq, uint64_t environment)
{
    ADD_WORDS(maker, CODE + 8 * CODE_WORDS, 0, iseq, 0, environment);
    fake_heap_reserve(&maker->heap, maker->layout->frame_bytes - 40U);
}

static void seed_version(const struct ruby_layout *layout, seed_taker *take)
{
    struct maker maker = {.layout = layout};
    struct fake_heap *heap = &maker.heap;
    ADD_WORDS(&maker, layout->version / 100U | layout->version % 100U << 8, 0, 0, 0, 0);
    add_shapes(&maker);
    add_symbols(&maker);
    uint64_t owner = add_class(&maker, ID_ATTACHED, add_class(&maker, ID_PATH, add_string(&maker, "Cart")));
    uint64_t iseq = add_iseq(&maker, "+"), block = add_iseq(&maker, "block in +");
    uint64_t definition = ADD_WORDS(&maker, 0, iseq, 0, 0, '+', 1);
    uint64_t method = ADD_WORDS(&maker, RUBY_MEMO_METHOD_ENTRY, 0, definition, '+', owner);
    uint64_t holder = ADD_WORDS(&maker, RUBY_MEMO_SPECIAL_VARIABLES, method);
    uint64_t outer = ADD_WORDS(&maker, holder, 0, RUBY_FRAME_METHOD | RUBY_FRAME_IS_OUTERMOST_SCOPE) + 16;
    uint64_t inner = ADD_WORDS(&maker, 0, outer | 1, RUBY_FRAME_BLOCK | RUBY_FRAME_FINISHES) + 16;
    uint64_t frames = FAKE_BASE + heap->size;
    add_frame(&maker, block, inner);
    add_frame(&maker, iseq, outer);

    uint64_t context = ADD_WORDS(&maker, frames, layout->frame_bytes / 4U, frames);
    fake_heap_reserve(heap, RUBY_CONTEXT_BYTES);
    uint64_t thread = fake_heap_reserve(heap, 56);
    fake_heap_set(heap, thread + layout->thread_context, context);
    fake_heap_set(heap, context + RUBY_CONTEXT_THREAD, thread);
    fake_heap_set(heap, context + layout->context_machine_stack, STACK_POINTER + 32);
    fake_heap_set(heap, context + layout->context_machine_stack + 16, 4096);
    fake_heap_reserve(heap, STACK_POINTER - FAKE_BASE - heap->size);
    ADD_WORDS(&maker, 1, thread, context, 0);
    take(heap->bytes, heap->size);
}

static void seed_ruby(seed_taker *take)
{
    for (unsigned version = 0; version < RUBY_VERSION(10, 0); version++) {
        if (ruby_layout_of(version))
            seed_version(ruby_layout_of(version), take);
    }
}

FUZZ_TARGET(ruby, run_ruby, seed_ruby, .keeps_layout = true);
