/* The heaps that runtimes map for themselves, and whose objects therefore never pass the allocation sampler. */
#pragma once

#include "elf/elf_file.h"
#include "model/frame.h"

struct private_heap {
    const char *export;   /* a function that only the runtime's own file defines */
    const char *objects;  /* what is missing */
    const char *remedy;   /* or NULL */
    bool is_main;         /* malloc is a side matter for such a program, so the sampler is no remedy */
    const char *variable; /* if not NULL, a value that begins with `value` makes the runtime use malloc instead */
    const char *value;
    unsigned measured_by;    /* ALLOC_SOURCE_BIT of the source that can see it, or 0 */
    const char *live_remedy; /* set if that source cannot see what is still in use */
};

/* NULL unless the file holds such a runtime. */
const struct private_heap *private_heap_of(const struct elf_file *file);

enum heap_use {
    HEAP_USE_UNKNOWN,
    HEAP_USED,
    HEAP_TURNED_OFF,
};

/* Unknown if the process has ended, or may not be read. */
enum heap_use private_heap_use(const struct private_heap *heap, uint32_t pid);
