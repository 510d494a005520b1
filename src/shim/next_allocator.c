#include "shim/next_allocator.h"

#include <stdlib.h>

#define ENTRY_POINT_NAME(name, ...) #name,
static const char *const entry_point_names[] = {ENTRY_POINTS(ENTRY_POINT_NAME)};

/* Spares free a test on every call. */
static void find_then_free(void *block)
{
    NEXT(free)(block);
}

struct next_allocator next_allocator = {.functions[ENTRY_free] = (any_function)find_then_free};

void next_allocator_find(void)
{
    const struct link_map *first = loaded_objects_first(), *self = loaded_objects_self();
    for (int entry = 0; entry < ENTRY_POINT_COUNT; entry++) {
        const char *name = entry_point_names[entry];
        const struct link_map *owner = loaded_objects_find(self, name);
        if (!owner) /* this library comes after the C library, as a plug-in's dependency would */
            owner = loaded_objects_find(first, name);
        next_allocator.functions[entry] = loaded_object_function(owner, name);
        next_allocator.beside_malloc[entry] = loaded_object_function(owner, "malloc") != NULL;
        /* A library that is loaded later may bring its own operator new or jemalloc, and must bind to that. But a call
         * that is already counting on this library must still find it. */
        if (!owner && !loaded_objects_call(name))
            loaded_objects_withdraw(name);
    }
    for (const struct link_map *object = first; object != self; object = object->l_next)
        next_allocator.bypassed |= loaded_object_function(object, "malloc") != NULL;
    next_allocator.found = true;
}

/* A program built with AddressSanitizer refuses to start behind a preloaded library unless it is told that this is
 * fine. It is, since every call still reaches the sanitizer's allocator. */
EXPORTED const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
