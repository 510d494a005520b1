/* Strings in one block, known by number. Not thread-safe. All zeros is an empty pool. */
#pragma once

#include <stdint.h>

#include "base/array.h"

/* The number of NULL. */
#define STRING_NONE 0

struct string_pool {
    ARRAY_OF(char) text;
};

/* Copies `length` bytes. STRING_NONE when out of memory. */
uint32_t string_pool_add(struct string_pool *pool, const char *text, size_t length);

/* Holds until the next addition. */
static inline const char *string_pool_get(const struct string_pool *pool, uint32_t number)
{
    return number == STRING_NONE ? NULL : pool->text.items + number - 1;
}

/* Takes back this string and all that came after it. */
static inline void string_pool_rewind(struct string_pool *pool, uint32_t number)
{
    pool->text.count = number - 1;
}

static inline void string_pool_clear(struct string_pool *pool)
{
    array_clear(&pool->text);
}
