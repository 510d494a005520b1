/* Reads a made-up Python 3.11 in this process's own memory, in states that a real one is in only by accident. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "runtime/python/chain.h"
#include "runtime/python/functions.h"
#include "runtime/python/interpreter.h"
#include "runtime/runtime.h"
#include "support/test.h"

#define ADDRESS(object) ((uint64_t)(uintptr_t)(object))
#define THREAD_POINTER 0x7000000

typedef uint64_t object[32];

struct heap {
    object code_type, string_type, bytes_type;
    object runtime, interpreter, thread, record, frame, code, name, file, lines;
    char code_type_name[16];
    struct runtime_walk walk;
    struct name_cache *functions;
    struct cached_name place;
};

static const struct python_layout *layout(void)
{
    return python_layout_of(11);
}

static void set_string(struct heap *heap, object string, const char *text)
{
    string[PYTHON_OBJECT_TYPE / 8] = ADDRESS(heap->string_type);
    string[PYTHON_OBJECT_SIZE / 8] = strlen(text);
    string[PYTHON_STRING_STATE / 8] = 0xe4; /* ready, ASCII, compact, one byte wide */
    snprintf((char *)string + layout()->ascii_text, 100, "%s", text);
}

static int set_up(void **state)
{
    struct heap *heap = *state = test_calloc(1, sizeof(*heap));
    strcpy(heap->code_type_name, "code");
    heap->code_type[PYTHON_TYPE_NAME / 8] = ADDRESS(heap->code_type_name);
    heap->bytes_type[PYTHON_TYPE_FLAGS / 8] = 1 << 27;
    heap->string_type[PYTHON_TYPE_FLAGS / 8] = 1 << 28;
    heap->runtime[layout()->runtime_interpreters / 8] = ADDRESS(heap->interpreter);
    heap->interpreter[layout()->interpreter_threads / 8] = ADDRESS(heap->thread);
    heap->thread[layout()->thread_id / 8] = THREAD_POINTER;
    heap->thread[layout()->thread_frame / 8] = ADDRESS(heap->record);
    heap->record[layout()->record_frame / 8] = ADDRESS(heap->frame);
    heap->frame[layout()->frame_code / 8] = ADDRESS(heap->code);
    heap->code[PYTHON_OBJECT_TYPE / 8] = ADDRESS(heap->code_type);
    heap->code[layout()->code_name / 8] = ADDRESS(heap->name);
    heap->code[layout()->code_file / 8] = ADDRESS(heap->file);
    heap->code[layout()->code_lines / 8] = ADDRESS(heap->lines);
    heap->lines[PYTHON_OBJECT_TYPE / 8] = ADDRESS(heap->bytes_type);
    set_string(heap, heap->name, "Shop.open");
    set_string(heap, heap->file, "shop.py");

    *(struct python_settings *)&heap->walk.settings =
        (struct python_settings){ADDRESS(heap->runtime), 1, 11, *layout()};
    heap->walk.access = process_access_new((uint32_t)getpid());
    heap->functions = name_cache_new(16 * KIB);
    return 0;
}

static int tear_down(void **state)
{
    name_cache_free(((struct heap *)*state)->functions);
    process_access_release(((struct heap *)*state)->walk.access);
    test_free(*state);
    return 0;
}

extern const struct runtime_ops python_runtime;

static void walk_from(struct heap *heap, uint64_t thread_pointer, uint64_t sp)
{
    struct unwind_cursor cursor = {.registers[ARCH_STACK_REGISTER] = sp};
    memset(heap->walk.state, 0, sizeof(heap->walk.state));
    heap->walk.word_count = 0;
    heap->walk.thread_pointer = thread_pointer;
    struct module module = {.references = 1};
    struct python_interpreter interpreter = {0};
    struct runtime_candidate candidate = {.mapping = &(struct mapping){.module = &module},
                                          .module = (const struct runtime_module *)&interpreter};
    struct runtime *runtime;
    struct runtime_context context = {.max_cache_bytes = 16 * KIB};
    context.shared = python_runtime.shared_new(&context);
    assert_int_equal(python_runtime.attach(&context, &candidate, &runtime), RUNTIME_ATTACHED);
    python_runtime.begin(runtime, &heap->walk, &cursor);
    attachment_free(&runtime->attachment);
    python_runtime.shared_free(context.shared);
}

static struct python_frame sample(struct heap *heap)
{
    walk_from(heap, THREAD_POINTER, 0);
    assert_int_equal(heap->walk.word_count, 2);
    return (struct python_frame){.code = heap->walk.words[0], .cookie = (uint32_t)(heap->walk.words[1] >> 32)};
}

static const char *name_of(struct heap *heap, struct python_frame frame)
{
    return python_functions_find(heap->functions, &heap->walk, &frame, &heap->place) ? heap->place.function : "none";
}

static void code_that_was_replaced_in_place_lends_no_name(void **state)
{
    struct heap *heap = *state;
    struct python_frame earlier = sample(heap);
    set_string(heap, heap->name, "Shop.shut");
    assert_string_equal(name_of(heap, earlier), "none");
    assert_string_equal(name_of(heap, sample(heap)), "Shop.shut");
}

static void a_name_that_was_read_outlives_its_code(void **state)
{
    struct heap *heap = *state;
    struct python_frame frame = sample(heap);
    assert_string_equal(name_of(heap, frame), "Shop.open");
    memset(heap->code, 0, sizeof(heap->code));
    assert_string_equal(name_of(heap, frame), "Shop.open");
}

static void an_object_of_another_type_has_no_name(void **state)
{
    struct heap *heap = *state;
    heap->code[PYTHON_OBJECT_TYPE / 8] = ADDRESS(heap->string_type);
    assert_string_equal(name_of(heap, sample(heap)), "none");
}

static void a_full_cache_forgets_but_stays_right(void **state)
{
    struct heap *heap = *state;
    struct python_frame first = sample(heap);
    assert_string_equal(name_of(heap, first), "Shop.open");
    for (int i = 0; i < 1000; i++) {
        char name[32];
        snprintf(name, sizeof(name), "generated_%d", i);
        set_string(heap, heap->name, name);
        assert_string_equal(name_of(heap, sample(heap)), name);
    }
    assert_string_equal(name_of(heap, first), "none");
}

static void a_ring_of_frames_is_cut(void **state)
{
    struct heap *heap = *state;
    heap->frame[layout()->frame_previous / 8] = ADDRESS(heap->frame);
    walk_from(heap, THREAD_POINTER, 0);
    assert_int_equal(heap->walk.word_count, RUNTIME_MAX_WORDS);
    assert_true(heap->walk.words[0] & PYTHON_WORD_CUT);
}

static void a_thread_without_a_state_has_no_frames_even_in_a_ring_of_threads(void **state)
{
    struct heap *heap = *state;
    heap->thread[layout()->thread_next / 8] = ADDRESS(heap->thread);
    walk_from(heap, THREAD_POINTER + MIB, 0);
    assert_int_equal(heap->walk.word_count, 0);
}

static void without_a_thread_pointer_the_stack_tells_the_thread(void **state)
{
    struct heap *heap = *state;
    walk_from(heap, 0, THREAD_POINTER - 8 * KIB);
    assert_int_equal(heap->walk.word_count, 2);
    walk_from(heap, 0, THREAD_POINTER - 100 * MIB);
    assert_int_equal(heap->walk.word_count, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(code_that_was_replaced_in_place_lends_no_name),
        TEST(a_name_that_was_read_outlives_its_code),
        TEST(an_object_of_another_type_has_no_name),
        TEST(a_full_cache_forgets_but_stays_right),
        TEST(a_ring_of_frames_is_cut),
        TEST(a_thread_without_a_state_has_no_frames_even_in_a_ring_of_threads),
        TEST(without_a_thread_pointer_the_stack_tells_the_thread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
