/* Where each version of CPython keeps what is read of asyncio's tasks, beyond struct python_layout. */
#pragma once

#include "runtime/python/layout.h"

#define ASYNCIO_OLDEST_MINOR 11
/* From here a thread's state has its running loop, which until then is in the state's dictionary. */
#define ASYNCIO_LOOP_IN_THREAD_MINOR 13
/* From here tasks are linked in lists, and only those of other classes are in a weak set. */
#define ASYNCIO_LISTS_MINOR 14

/* The same in each of those versions. */
#define PYTHON_TYPE_BYTES 32
#define PYTHON_TYPE_MEMBERS 240
#define PYTHON_TYPE_BASE 256
#define PYTHON_TYPE_DICT_OFFSET 288
#define PYTHON_DICT_VALUES 40
#define PYTHON_LIST_ITEMS 24
#define PYTHON_SET_USED 24
#define PYTHON_SET_MASK 32
#define PYTHON_SET_TABLE 40
#define PYTHON_FUNCTION_NAME 40
#define PYTHON_FUNCTION_CLOSURE 72
#define PYTHON_INTEGER_DIGITS 24
/* The first two members of an object: what a cell, a weak reference, a module or a wrapper holds; a method's function
 * and its instance; a partial's function and its arguments. */
#define PYTHON_FIRST_MEMBER 16
#define PYTHON_SECOND_MEMBER 24

/* A task begins as a future does. No header has these, so a class of another size is not read. */
#define ASYNCIO_FUTURE_LOOP 16
#define ASYNCIO_FUTURE_CALLBACK 24
#define ASYNCIO_FUTURE_CALLBACKS 40
#define ASYNCIO_MAX_TASK_BYTES 192

struct asyncio_layout {
    uint16_t thread_dict;
    uint16_t type_keys; /* those that its instances share */
    uint16_t values_start;
    uint16_t tuple_items;
    uint16_t generator_state;
    uint16_t generator_frame;
    uint16_t frame_stack; /* the count of its locals and operands; from 3.14, where they end */
    uint16_t frame_locals;
    uint16_t above_awaited; /* the bytes of operands that a suspended frame has above what it awaits */
    int8_t state_created;
    int8_t state_running;      /* those below it are suspended */
    uint16_t loop_before_list; /* in a thread's state: from its running loop to the head of its tasks */

    uint16_t future_bytes;
    uint16_t future_state;
    uint16_t task_bytes;
    uint16_t task_waiter;
    uint16_t task_coroutine;
    uint16_t task_name;
    uint16_t task_node; /* in its list */
};

/* NULL for a version whose tasks are not read. */
const struct asyncio_layout *asyncio_layout_of(unsigned minor, bool is_free_threaded);
