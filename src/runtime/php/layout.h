/* Where PHP keeps what Quartet reads. Shared with BPF code.
 *
 *   executor_globals.current_execute_data -> zend_execute_data -> prev_execute_data ...
 *                                              opline -> zend_op.lineno
 *                                              func   -> zend_function: function_name, scope->name, filename
 *
 * PHP describes none of it in its executable, but its module API, which is fixed for a minor version, includes it all.
 */
#pragma once

#include <stdint.h>

#include "runtime/walk.h"
#include "unwind/rule.h"

/* These are the same in every version. */
enum {
    PHP_FRAME_OPLINE = 0,
    PHP_FRAME_FUNCTION = 24,
    PHP_FRAME_THIS = 32,
    PHP_FRAME_CALL_INFO = 40,
    PHP_FRAME_PREVIOUS = 48,
    PHP_FRAME_BYTES = 56,
    PHP_CALL_TOP = 1 << 17, /* C code made the call */

    PHP_FUNCTION_FLAGS = 4,
    PHP_FUNCTION_NAME = 8,
    PHP_FUNCTION_SCOPE = 16,
    PHP_FUNCTION_COMMON_BYTES = 24,
    PHP_FUNCTION_USER_BYTES = 184, /* enough for each version's fields */
    PHP_INTERNAL_FUNCTION = 1,
    PHP_USER_FUNCTION = 2,
    PHP_EVAL_CODE = 4,
    PHP_FUNCTION_IMMUTABLE = 1 << 7, /* it lies in OPcache's memory */

    PHP_OP_LINE = 24,
    PHP_OP_BYTES = 32,
    PHP_CLASS_NAME = 8,
    PHP_GENERATOR_FRAME = 56,
    PHP_GENERATOR_PARENT = 152, /* the one that it yields from */

    PHP_STRING_TYPE = 4,
    PHP_STRING_HASH = 8,
    PHP_STRING_LENGTH = 16,
    PHP_STRING_TEXT = 24,
    PHP_IS_STRING = 6,
    PHP_STRING_PERMANENT = 1 << 8, /* it outlives the request */
};

struct php_layout {
    uint32_t api; /* ZEND_MODULE_API_NO */
    uint16_t current_frame;
    uint16_t op_count;
    uint16_t ops;
    uint16_t file;
    uint32_t first_line;
};

#define PHP_MAX_LOOP_CALLERS 8

/* Addresses are those of the running program. */
struct php_settings {
    struct runtime_code code; /* empty: the JIT's buffer is mapped later */
    uint64_t current_frame;
    uint64_t empty_string; /* where the pointer to it is; likewise the next */
    uint64_t server_name;
    uint64_t serial; /* tells the program from all others */
    struct php_layout layout;
    /* An address in the body of execute_ex, the interpreter's loop, and the unwind rule there. */
    uint64_t loop;
    struct unwind_rule loop_rule;
    struct runtime_code loop_callers[PHP_MAX_LOOP_CALLERS];
} __attribute__((may_alias));

_Static_assert(sizeof(struct php_settings) <= sizeof(struct runtime_settings), "the settings fit");

SHARED_INLINE const struct php_settings *php_settings_of(const struct runtime_walk *walk)
{
    return (const struct php_settings *)&walk->settings;
}

/* NULL for a version that is not known. */
const struct php_layout *php_layout_of(uint32_t api);
