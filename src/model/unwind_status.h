/* How a step of a stack walk, or the whole walk, ended. Shared with BPF code. */
#pragma once

enum unwind_status {
    UNWIND_CONTINUE,
    UNWIND_COMPLETE,
    UNWIND_TRUNCATED,
    /* The rest are failures. */
    UNWIND_NO_MAPPING,
    UNWIND_NO_TABLE,
    UNWIND_NO_RULE,
    UNWIND_UNSUPPORTED_RULE,
    UNWIND_UNREADABLE_STACK,
    UNWIND_BAD_FRAME,
    UNWIND_STATUS_COUNT,
};

#define UNWIND_FIRST_FAILURE UNWIND_NO_MAPPING

/* For a failure, the reason in "[unwind failed: reason]". */
const char *unwind_status_name(enum unwind_status status);
