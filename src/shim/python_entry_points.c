/* The raw domain is malloc itself, and is left alone. The other two pass large blocks on to it, so counting pauses
 * meanwhile: a block counts once, as Python's. */
#include "shim/python_entry_points.h"

#include "shim/loaded_objects.h"
#include "shim/sampler.h"

#define DOMAIN_MEM 1
#define DOMAIN_OBJECT 2

/* By domain. A free-threaded build has different functions for the two. */
static struct python_allocator wrapped[DOMAIN_OBJECT + 1];

INLINE void *forward_malloc(int domain, void *context, size_t size)
{
    uint64_t countdown = sampler_pause();
    void *block = wrapped[domain].malloc(context, size);
    sampler_resume_from(countdown, block, size, ALLOC_MARKER_PYTHON_BIT);
    return block;
}

INLINE void *forward_calloc(int domain, void *context, size_t count, size_t size)
{
    /* PYTHONMALLOC and -X dev replace the allocators as Python starts, so only a call shows that these have stayed. */
    if (UNLIKELY(sampler_reach.python != ALLOC_MARKER_PYTHON_SEEN))
        sampler_reach.python = ALLOC_MARKER_PYTHON_SEEN;
    uint64_t countdown = sampler_pause();
    void *block = wrapped[domain].calloc(context, count, size);
    sampler_resume_from(countdown, block, count * size, ALLOC_MARKER_PYTHON_BIT);
    return block;
}

INLINE void *forward_realloc(int domain, void *context, void *old_block, size_t size)
{
    uint64_t countdown = sampler_pause();
    struct alloc_marker_block *slot = sampler_resize_begin(old_block);
    void *block = wrapped[domain].realloc(context, old_block, size);
    if (UNLIKELY(slot))
        sampler_resize_end(slot, block);
    sampler_resume_from(countdown, block, size, ALLOC_MARKER_PYTHON_BIT);
    return block;
}

/* Each is a sample's leaf frame, so it has the name of the function that the program called. */
#define DEFINE_WRAPPERS(prefix, domain)                                    \
    static void *prefix##_Malloc(void *context, size_t size)               \
    {                                                                      \
        return forward_malloc(domain, context, size);                      \
    }                                                                      \
    static void *prefix##_Calloc(void *context, size_t count, size_t size) \
    {                                                                      \
        return forward_calloc(domain, context, count, size);               \
    }                                                                      \
    static void *prefix##_Realloc(void *context, void *block, size_t size) \
    {                                                                      \
        return forward_realloc(domain, context, block, size);              \
    }                                                                      \
    static void prefix##_Free(void *context, void *block)                  \
    {                                                                      \
        sampler_release_if_sampled(block);                                 \
        wrapped[domain].free(context, block);                              \
    }

DEFINE_WRAPPERS(PyMem, DOMAIN_MEM)
DEFINE_WRAPPERS(PyObject, DOMAIN_OBJECT)

bool python_find(struct python_interface *python)
{
    /* 3.4 has a shorter struct, and no calloc. */
    const struct link_map *owner = loaded_objects_find(loaded_objects_first(), "PyObject_Calloc");
    python->get_allocator = (__typeof__(python->get_allocator))loaded_object_function(owner, "PyMem_GetAllocator");
    python->set_allocator = (__typeof__(python->set_allocator))loaded_object_function(owner, "PyMem_SetAllocator");
    python->is_initialized = (__typeof__(python->is_initialized))loaded_object_function(owner, "Py_IsInitialized");
    return python->get_allocator && python->set_allocator && python->is_initialized;
}

/* Other threads read the words one by one, with no lock. The context stays, so any mixture of old and new words works;
 * and no block is sampled before its release can be seen. */
static void wrap(const struct python_interface *python, int domain, struct python_allocator wrappers)
{
    struct python_allocator first = wrapped[domain];
    first.free = wrappers.free;
    python->set_allocator(domain, &first);
    first.realloc = wrappers.realloc;
    python->set_allocator(domain, &first);
    python->set_allocator(domain, &wrappers);
}

bool python_wrap_allocators(const struct python_interface *python)
{
    python->get_allocator(DOMAIN_MEM, &wrapped[DOMAIN_MEM]);
    python->get_allocator(DOMAIN_OBJECT, &wrapped[DOMAIN_OBJECT]);
    /* Python's own allocators have no context. */
    if (wrapped[DOMAIN_MEM].context || wrapped[DOMAIN_OBJECT].context)
        return false;
    wrap(python, DOMAIN_MEM, (struct python_allocator){NULL, PyMem_Malloc, PyMem_Calloc, PyMem_Realloc, PyMem_Free});
    wrap(python, DOMAIN_OBJECT,
         (struct python_allocator){NULL, PyObject_Malloc, PyObject_Calloc, PyObject_Realloc, PyObject_Free});
    return true;
}
