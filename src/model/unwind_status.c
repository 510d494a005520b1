#include "model/unwind_status.h"

const char *unwind_status_name(enum unwind_status status)
{
    static const char *const names[UNWIND_STATUS_COUNT] = {
        [UNWIND_CONTINUE] = "continue",
        [UNWIND_COMPLETE] = "complete",
        [UNWIND_TRUNCATED] = "truncated",
        [UNWIND_NO_MAPPING] = "unknown mapping",
        [UNWIND_NO_TABLE] = "unreadable file",
        [UNWIND_NO_RULE] = "no unwind data",
        [UNWIND_UNSUPPORTED_RULE] = "unsupported rule",
        [UNWIND_UNREADABLE_STACK] = "unreadable stack",
        [UNWIND_BAD_FRAME] = "bad frame",
    };
    return names[status];
}
