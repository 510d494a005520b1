/* Samples what CPython allocates for its objects, by wrapping its allocators as tracemalloc does. */
#pragma once

#include "shim/shim.h"

/* PyMemAllocatorEx, unchanged since 3.5. */
struct python_allocator {
    void *context;
    void *(*malloc)(void *context, size_t size);
    void *(*calloc)(void *context, size_t count, size_t size);
    void *(*realloc)(void *context, void *block, size_t size);
    void (*free)(void *context, void *block);
};

struct python_interface {
    void (*get_allocator)(int domain, struct python_allocator *allocator);
    void (*set_allocator)(int domain, struct python_allocator *allocator);
    int (*is_initialized)(void);
};

/* False if no loaded object is CPython 3.5 or later. */
bool python_find(struct python_interface *python);

/* Safe while other threads allocate. False, with nothing changed, if something else has wrapped them. */
bool python_wrap_allocators(const struct python_interface *python);
