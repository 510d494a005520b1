#include "symbol/string_pool.h"

#include <string.h>

uint32_t string_pool_add(struct string_pool *pool, const char *text, size_t length)
{
    size_t start = pool->text.count;
    if (start + length >= UINT32_MAX || !array_reserve(&pool->text, start + length + 1))
        return STRING_NONE;
    memcpy(pool->text.items + start, text, length);
    pool->text.items[start + length] = '\0';
    pool->text.count += length + 1;
    return (uint32_t)start + 1;
}
