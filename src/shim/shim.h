/* The allocation sampler runs inside other people's programs, on any C library, often before that library has started.
 * So nothing in this folder locks, makes a system call, allocates or uses floating point. */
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
