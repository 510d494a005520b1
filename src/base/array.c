#include "base/array.h"

#include <string.h>

#include "base/macros.h"

bool array_grow(void *items_address, size_t *capacity, size_t wanted, size_t item_bytes)
{
    size_t grown = MAX(wanted, *capacity + *capacity / 2 + 4);
    void *items;
    memcpy(&items, items_address, sizeof(items));
    items = reallocarray(items, grown, item_bytes);
    if (!items)
        return false;
    memcpy(items_address, &items, sizeof(items));
    *capacity = grown;
    return true;
}
