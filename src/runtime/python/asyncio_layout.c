#include "runtime/python/asyncio_layout.h"

/* clang-format off */
#define BEFORE_3_13                                                                                            \
    .tuple_items = 24, .frame_stack = 64, .frame_locals = 72, .state_created = -2, .future_bytes = 128,        \
    .future_state = 88, .task_bytes = 176, .task_waiter = 128, .task_coroutine = 136, .task_name = 144
#define SINCE_3_12 .type_keys = 880, .generator_state = 67, .generator_frame = 72
#define SINCE_3_13 SINCE_3_12, .values_start = 8, .frame_stack = 64, .state_created = -3

static const struct asyncio_layout task_layouts[PYTHON_NEWEST_MINOR + 1] = {
    [11] = {BEFORE_3_13, .thread_dict = 128, .type_keys = 872, .generator_state = 75, .generator_frame = 80},
    [12] = {BEFORE_3_13, SINCE_3_12, .thread_dict = 112},
    [13] = {SINCE_3_13, .tuple_items = 24, .frame_locals = 72, .future_bytes = 104, .future_state = 96,
            .task_bytes = 144, .task_waiter = 112, .task_coroutine = 120, .task_name = 128},
    [14] = {SINCE_3_13, .tuple_items = 32, .frame_locals = 80, .future_bytes = 112, .future_state = 104,
            .task_bytes = 168, .task_waiter = 120, .task_coroutine = 128, .task_name = 136, .task_node = 152},
};
/* clang-format on */

const struct asyncio_layout *asyncio_layout_of(unsigned minor)
{
    return minor >= ASYNCIO_OLDEST_MINOR && minor <= PYTHON_NEWEST_MINOR ? &task_layouts[minor] : NULL;
}
