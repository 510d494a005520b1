/* The list of goroutines in a program's memory, and their stacks. */
#include "runtime/go/goroutines.h"

#include "fake_process.h"
#include "runtime/go/goroutine.h"

#define CODE 0x400000

/* The memory begins with runtime.allgs, then the witness, then the table of reasons. */
enum {
    LIST = FAKE_BASE,
    WITNESS = LIST + 16,
    REASONS = WITNESS + sizeof(((struct go_variables *)0)->witness_bytes),
};

static bool run_goroutines(const uint8_t *bytes, size_t size)
{
    fake_process_set(bytes, size);
    struct go_variables variables = {
        .release = 26, .goroutines = LIST, .wait_reasons = REASONS, .witness = WITNESS, .code = {CODE, 0, 4096}};
    struct runtime_context context = {.max_cache_bytes = 4 * KIB};
    struct code_source source = {.references = 1};
    struct program program = {0};
    struct goroutines *goroutines = goroutines_new(&context, &variables, &source, 0);
    bool found = false;
    for (uint64_t turn = 0; turn < 2; turn++) {
        struct task_reading reading = {&program, 16, UINT64_MAX, turn, .found = sample_set_new(MIB)};
        if (goroutines_read(goroutines, &reading) == TASKS_READ)
            for (size_t i = 0; i < sample_set_row_count(reading.found); i++)
                found |= sample_set_row(reading.found, i)->values[TASK_VALUE_IDLE] == TASK_READING_ONE;
        sample_set_free(reading.found);
    }
    goroutines_free(goroutines);
    require(!context.task_bytes && source.references == 1);
    return found;
}

/* One goroutine that reads from a socket that it accepted. */
static void seed_goroutines(seed_taker *take)
{
    struct fake_heap heap = {0};
    fake_heap_reserve(&heap, REASONS - FAKE_BASE + 3 * 16);
    fake_heap_write(&heap, REASONS + 2 * 16, (uint64_t[]){fake_heap_add(&heap, "IO wait\0\0\0\0\0\0\0\0", 16), 7}, 16);
    uint64_t g = fake_heap_reserve(&heap, GOROUTINE_BYTES);
    uint64_t poll = fake_heap_add(&heap, (uint64_t[8]){[4] = g}, 64);
    uint64_t socket = fake_heap_add(&heap, (uint64_t[16]){[2] = 5, [4] = poll, [7] = 2, 1, 0}, 128);
    uint64_t stack = fake_heap_reserve(&heap, 96);
    fake_heap_write(&heap, stack + 16, (uint64_t[]){stack + 48, CODE + 32, socket, 0, 0, CODE + 64}, 48);
    const uint64_t fields[] = {
        stack, stack + 96, [7] = stack + 16, CODE + 16, g, [12] = stack + 16, [18] = 4, [22] = 2, [38] = CODE};
    fake_heap_write(&heap, g, fields, sizeof(fields));
    fake_heap_write(&heap, LIST, (uint64_t[]){fake_heap_add(&heap, &g, sizeof(g)), 1}, 16);
    take(heap.bytes, heap.size);
}

FUZZ_TARGET(goroutines, run_goroutines, seed_goroutines, .keeps_layout = true);
