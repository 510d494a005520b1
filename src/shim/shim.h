/* The allocation sampler runs inside other people's programs, on any C library, often before that library has started.
 * So no allocation or release locks, makes a system call, allocates or uses floating point.
 *
 * It is built twice: as a library to preload and, with SHIM_INJECTED and injected/, as an image that no loader knows
 * of. That has no imports and no thread-local storage, and no exception can pass through its frames. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))
#define INTERNAL __attribute__((visibility("hidden")))

/* For what must not add a frame between an entry point and the sampler. */
#define INLINE static inline __attribute__((always_inline))

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* What follows `prefix` in `text`, or NULL. The C library's string functions may be the program's or a sanitizer's. */
static inline const char *after_prefix(const char *text, const char *prefix)
{
    for (; *prefix; text++, prefix++)
        if (*text != *prefix)
            return NULL;
    return text;
}

static inline bool same_text(const char *left, const char *right)
{
    const char *rest = after_prefix(left, right);
    return rest && !*rest;
}
