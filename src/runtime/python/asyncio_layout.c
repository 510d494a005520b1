#include "runtime/python/asyncio_layout.h"

/* clang-format off */
#define BEFORE_3_13                                                                                            \
    .tuple_items = 24, .frame_stack = 64, .frame_locals = 72, .state_created = -2, .future_bytes = 128,        \
    .future_state = 88, .task_bytes = 176, .task_waiter = 128, .task_coroutine = 136, .task_name = 144
/* `e` is what a build's objects have extra. */
#define SINCE_3_12(e) .generator_state = 67 + (e), .generator_frame = 72 + (e)
#define SINCE_3_13(e) SINCE_3_12(e), .values_start = 8, .frame_stack = 64
#define IN_3_13(e)                                                                                             \
    SINCE_3_13(e), .type_keys = 880 + (e), .state_created = -3, .tuple_items = 24 + (e), .frame_locals = 72,   \
    .future_bytes = 104 + (e), .future_state = 96 + (e), .task_bytes = 144 + (e), .task_waiter = 112 + (e),    \
    .task_coroutine = 120 + (e), .task_name = 128 + (e)
/* Without the GIL, a task ends with the id of its thread. */
#define SINCE_3_14(e)                                                                                          \
    SINCE_3_13(e), .tuple_items = 32 + (e), .frame_locals = 80, .future_bytes = 112 + (e),                     \
    .future_state = 104 + (e), .task_bytes = 168 + (e) + ((e) ? 8 : 0), .task_waiter = 120 + (e),              \
    .task_coroutine = 128 + (e), .task_name = 136 + (e), .task_node = 152 + (e)
#define IN_3_14(e) SINCE_3_14(e), .type_keys = 880 + (e), .state_created = -3, .loop_before_list = 16
#define IN_3_15(e)                                                                                             \
    SINCE_3_14(e), .type_keys = 888 + (e), .state_running = 4, .loop_before_list = 24, .above_awaited = 8
#define BOTH_BUILDS(version) {{version(0)}, {version(PYTHON_FREE_THREADED_EXTRA)}}

static const struct asyncio_layout task_layouts[PYTHON_NEWEST_MINOR + 1][2] = {
    [11] = {{BEFORE_3_13, .thread_dict = 128, .type_keys = 872, .generator_state = 75, .generator_frame = 80}},
    [12] = {{BEFORE_3_13, SINCE_3_12(0), .thread_dict = 112, .type_keys = 880}},
    [13] = BOTH_BUILDS(IN_3_13),
    [14] = BOTH_BUILDS(IN_3_14),
    [15] = BOTH_BUILDS(IN_3_15),
};
/* clang-format on */

const struct asyncio_layout *asyncio_layout_of(unsigned minor, bool is_free_threaded)
{
    const struct asyncio_layout *layout = minor <= PYTHON_NEWEST_MINOR ? &task_layouts[minor][is_free_threaded] : NULL;
    return layout && layout->task_bytes ? layout : NULL;
}
