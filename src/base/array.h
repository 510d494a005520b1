/* A growable array of any one type. All zeros is an empty array. Not thread-safe. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

#define ARRAY_OF(type)   \
    struct {             \
        type *items;     \
        size_t count;    \
        size_t capacity; \
    }

bool array_grow(void *items_address, size_t *capacity, size_t wanted, size_t item_bytes);

/* Makes room for `wanted` items in all; false when out of memory. Items may move. */
#define array_reserve(array, wanted) \
    ((wanted) <= (array)->capacity || array_grow(&(array)->items, &(array)->capacity, wanted, sizeof(*(array)->items)))

/* False when out of memory. */
#define array_push(array, ...) \
    (array_reserve(array, (array)->count + 1) && ((array)->items[(array)->count++] = (__VA_ARGS__), true))

#define array_clear(array) (free((array)->items), (array)->items = NULL, (array)->count = (array)->capacity = 0)

#define array_bytes(array) ((array)->capacity * sizeof(*(array)->items))
