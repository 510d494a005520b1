/* operator new and operator delete. They matter where an allocator defines its own, which do not call malloc and free.
 * Each has up to three integer or pointer arguments, all in registers, so one signature forwards every form. Exceptions
 * pass through the preloaded frames, which hold nothing that needs cleaning up. */
#include <stdlib.h>

#include "shim/next_allocator.h"
#include "shim/sampler.h"

typedef void *(*new_operator)(size_t size, uintptr_t second, uintptr_t third);
typedef void (*delete_operator)(void *block, uintptr_t second, uintptr_t third);

#ifdef SHIM_INJECTED
/* No unwinder can find these frames, so what may throw is called last, when the frame is gone. */
INLINE void *forward_new(enum entry_point entry, enum new_form form, const char *name __attribute__((unused)),
                         size_t size, uintptr_t second, uintptr_t third)
{
    static const char nothrow;
    new_operator quiet = (new_operator)next_allocator.functions[next_allocator_nothrow(entry, form)];
    /* The standard's own quiet form calls the one that throws, which leads back here. */
    if (LIKELY(!sampler_is_paused())) {
        uint64_t countdown = sampler_pause();
        void *block = quiet(size, form & NEW_ALIGNED ? second : (uintptr_t)&nothrow, (uintptr_t)&nothrow);
        sampler_resume(countdown, block, size);
        if (block || form & NEW_NOTHROW)
            return block;
    }
    return ((new_operator)next_allocator.functions[entry])(size, second, third);
}
#else
struct late_search {
    const char *name;
    any_function function;
};

static int search_under_loader_lock(struct dl_phdr_info *object __attribute__((unused)),
                                    size_t size __attribute__((unused)), void *data)
{
    struct late_search *search = data;
    const struct link_map *owner = loaded_objects_find(loaded_objects_first(), search->name);
    search->function = loaded_object_function(owner, search->name);
    return 1;
}

/* The result is not kept, because its object may be unloaded. */
static any_function find_now(const char *name)
{
    struct late_search search = {.name = name};
    dl_iterate_phdr(search_under_loader_lock, &search);
    return search.function;
}

static void *allocate_as_runtime_would(enum new_form form, size_t size, size_t alignment)
{
    if (!size)
        size = 1;
    if (!(form & NEW_ALIGNED))
        return malloc(size);
    void *block;
    return posix_memalign(&block, alignment < sizeof(void *) ? sizeof(void *) : alignment, size) ? NULL : block;
}

/* For a program that was linked against this library and had no other operator new when it started: its C++ runtime
 * is static, or came later with a plug-in. Only a failure needs that runtime. */
static void *new_without_next(size_t size, uintptr_t second, uintptr_t third, enum new_form form, const char *name)
{
    for (;;) {
        void *block = allocate_as_runtime_would(form, size, second);
        if (block)
            return block;
        new_operator real = (new_operator)find_now(name);
        if (real)
            return real(size, second, third);
        /* A handler may throw, and C cannot catch. */
        if (form & NEW_NOTHROW)
            return NULL;
        any_function (*get_new_handler)(void) = (any_function(*)(void))find_now("_ZSt15get_new_handlerv");
        any_function handler = get_new_handler ? get_new_handler() : NULL;
        if (!handler)
            handler = find_now("_ZSt17__throw_bad_allocv");
        if (!handler)
            abort();
        handler();
    }
}

/* A linker exports a static runtime's functions only if a library refers to them. */
extern void get_new_handler_symbol(void) __asm__("_ZSt15get_new_handlerv") __attribute__((weak));
extern void throw_bad_alloc_symbol(void) __asm__("_ZSt17__throw_bad_allocv") __attribute__((weak));
__attribute__((used)) static const any_function wanted_symbols[] = {get_new_handler_symbol, throw_bad_alloc_symbol};

INLINE void *forward_new(enum entry_point entry, enum new_form form, const char *name, size_t size, uintptr_t second,
                         uintptr_t third)
{
    new_operator next = (new_operator)next_function(entry);
    if (UNLIKELY(!next))
        return new_without_next(size, second, third, form, name);
    if (!next_allocator.beside_malloc[entry])
        return next(size, second, third);
    uint64_t before = sampler_counted_bytes();
    void *block = next(size, second, third);
    /* Some of jemalloc's forms call malloc or aligned_alloc, and so have been counted. */
    if (sampler_counted_bytes() - before < size)
        sampler_count_inline(block, size, 0);
    return block;
}
#endif

__attribute__((noinline)) static void release_and_delete(void *block, uintptr_t second, uintptr_t third,
                                                         enum entry_point entry)
{
    sampler_release_if_sampled(block);
    delete_operator next = (delete_operator)next_function(entry);
    if (next)
        next(block, second, third);
    else
        free(block);
}

INLINE void forward_delete(enum entry_point entry, void *block, uintptr_t second, uintptr_t third)
{
    delete_operator next = (delete_operator)next_allocator.functions[entry];
    if (UNLIKELY(!next || live_table_may_hold((uintptr_t)block)))
        release_and_delete(block, second, third, entry);
    else
        next(block, second, third);
}

#define DEFINE_NEW(name, form)                                              \
    EXPORTED void *name(size_t size, uintptr_t second, uintptr_t third);    \
    void *name(size_t size, uintptr_t second, uintptr_t third)              \
    {                                                                       \
        return forward_new(ENTRY_##name, form, #name, size, second, third); \
    }

#define DEFINE_DELETE(name)                                             \
    EXPORTED void name(void *block, uintptr_t second, uintptr_t third); \
    void name(void *block, uintptr_t second, uintptr_t third)           \
    {                                                                   \
        forward_delete(ENTRY_##name, block, second, third);             \
    }

NEW_OPERATORS(DEFINE_NEW)
DELETE_OPERATORS(DEFINE_DELETE)
