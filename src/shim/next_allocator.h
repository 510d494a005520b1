/* The functions that the program would have called without the sampler. Found once, at the first call into the
 * library or in its constructor, so before the program has threads; or by an injection, before it routes any call. */
#pragma once

#include "shim/loaded_objects.h"
#include "shim/shim.h"

enum new_form {
    NEW_NOTHROW = 1,
    NEW_ALIGNED = 2, /* the second argument is the alignment */
};

/* clang-format off */
#define C_ENTRY_POINTS(X) \
    X(malloc) X(free) X(calloc) X(realloc) X(posix_memalign) X(aligned_alloc) X(memalign) X(valloc) X(pvalloc) \
    X(rallocx) X(dallocx) X(sdallocx)

/* By mangled name: nw is new, na is new[], dl is delete, da is delete[]. A form that cannot throw comes two
 * after the one that can. */
#define NEW_OPERATORS(X)                                             \
    X(_Znwm, 0)                                                      \
    X(_Znam, 0)                                                      \
    X(_ZnwmRKSt9nothrow_t, NEW_NOTHROW)                              \
    X(_ZnamRKSt9nothrow_t, NEW_NOTHROW)                              \
    X(_ZnwmSt11align_val_t, NEW_ALIGNED)                             \
    X(_ZnamSt11align_val_t, NEW_ALIGNED)                             \
    X(_ZnwmSt11align_val_tRKSt9nothrow_t, NEW_ALIGNED | NEW_NOTHROW) \
    X(_ZnamSt11align_val_tRKSt9nothrow_t, NEW_ALIGNED | NEW_NOTHROW)

#define DELETE_OPERATORS(X) \
    X(_ZdlPv) X(_ZdlPvm) X(_ZdlPvRKSt9nothrow_t) \
    X(_ZdaPv) X(_ZdaPvm) X(_ZdaPvRKSt9nothrow_t) \
    X(_ZdlPvSt11align_val_t) X(_ZdlPvmSt11align_val_t) X(_ZdlPvSt11align_val_tRKSt9nothrow_t) \
    X(_ZdaPvSt11align_val_t) X(_ZdaPvmSt11align_val_t) X(_ZdaPvSt11align_val_tRKSt9nothrow_t)
/* clang-format on */

#define ENTRY_POINTS(X) C_ENTRY_POINTS(X) NEW_OPERATORS(X) DELETE_OPERATORS(X)

#define ENTRY_POINT_NUMBER(name, ...) ENTRY_##name,
enum entry_point {
    ENTRY_POINTS(ENTRY_POINT_NUMBER) ENTRY_POINT_COUNT
};

struct next_allocator {
    any_function functions[ENTRY_POINT_COUNT]; /* NULL where nothing else defines one; free is callable at any time */
    bool beside_malloc[ENTRY_POINT_COUNT];     /* defined by an allocator, and not by a C++ runtime on top of one */
    bool bypassed;                             /* an object ahead of this library has its own malloc */
    bool found;
    uint8_t header_bytes; /* so many after the end of a block from malloc belong to no other */
};

extern INTERNAL struct next_allocator next_allocator;

void next_allocator_find(void);

INLINE enum entry_point next_allocator_nothrow(enum entry_point entry, enum new_form form)
{
    return form & NEW_NOTHROW ? entry : entry + 2;
}

INLINE any_function next_function(enum entry_point entry)
{
#ifndef SHIM_INJECTED
    if (UNLIKELY(!next_allocator.found))
        next_allocator_find();
#endif
    return next_allocator.functions[entry];
}

/* With the type of the entry point of that name. NEXT_FOUND is for callers that know the search is over. */
#define NEXT(name) ((__typeof__(&(name)))next_function(ENTRY_##name))
#define NEXT_FOUND(name) ((__typeof__(&(name)))next_allocator.functions[ENTRY_##name])
