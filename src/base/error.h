/* Why a call failed, in words for the user. A failing function returns -1 or NULL and fills the caller's error;
 * only the top of the call chain prints it. Every function here accepts a NULL error. */
#pragma once

#include <errno.h>

#include "base/macros.h"

struct error {
    int code; /* an errno value, or 0 when there is none */
    char text[512];
};

/* All three return -1, so that a failure is one statement. */
int error_set(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
/* Appends the description of `code`: "cannot open x: permission denied". */
int error_set_errno(struct error *error, int code, const char *format, ...) PRINTF_LIKE(3, 4);
/* Puts "context: " before the text that is there. */
int error_prefix(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

static inline int error_no_memory(struct error *error)
{
    error_set_errno(error, ENOMEM, "out of memory");
    return -1;
}
