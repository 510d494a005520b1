/* Something that code lives in and that has its symbols: an ELF file, the kernel, a runtime's methods. Samples keep
 * addresses and a counted reference; symbols are looked up only when a window is finished. Thread-safe. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum code_kind {
    CODE_NATIVE,
    CODE_KERNEL,
    CODE_RUNTIME,
};

#define GENERATED_CODE_NAME "[generated code]" /* of any that has no symbol */

struct code_line {
    const char *function;    /* as people read it; "module+0xoffset" where there is no symbol */
    const char *system_name; /* as the linker knows it, or NULL */
    const char *file;        /* or NULL */
    uint32_t line;
    uint32_t start_line;
};

/* `lines` has at least one entry, the innermost inlined function first, and holds only during the call. */
typedef void code_visitor(void *context, size_t address_index, const struct code_line *lines, size_t line_count);

struct call_site {
    uint64_t address; /* as a frame that made the call would have it */
    uint64_t target;
    bool is_last; /* a jump, after which the function has no frame */
};

struct code_source;
struct coverage_gap;

#define CODE_MAX_PREFETCHED 64

struct code_source_ops {
    /* Visits each address once. They ascend and are distinct, so that one pass over a file can serve them all. */
    void (*describe)(struct code_source *source, const uint64_t *addresses, size_t count, code_visitor *visit,
                     void *context);
    /* The name of the global variable that covers `address`. May be NULL. */
    bool (*name_variable)(struct code_source *source, uint64_t address, char *name, size_t name_bytes);
    void (*destroy)(struct code_source *source);
    /* The direct calls of the function that has `address`, as many as fit. May be NULL. */
    size_t (*list_calls)(struct code_source *source, uint64_t address, struct call_site *calls, size_t capacity);
    /* Makes list_calls cheap for these, with this capacity. At most CODE_MAX_PREFETCHED. May be NULL. */
    void (*prefetch_calls)(struct code_source *source, const uint64_t *addresses, size_t count, size_t capacity);
};

struct code_source {
    const struct code_source_ops *ops;
    atomic_uint references;
    enum code_kind kind;
    const char *path;     /* a pprof mapping's file name; in brackets where there is no file */
    const char *build_id; /* hexadecimal, or "" */
    /* The range of its code addresses, and where that begins in the file. */
    uint64_t start;
    uint64_t limit;
    uint64_t file_offset;
    /* Each is a constant, or NULL. */
    _Atomic(const struct coverage_gap *) frames_gap;  /* of every program that runs this code */
    _Atomic(const struct coverage_gap *) symbols_gap; /* found by a lookup; of every window that has a frame here */
};

/* Both accept NULL. */
static inline struct code_source *code_source_hold(struct code_source *source)
{
    if (source)
        atomic_fetch_add_explicit(&source->references, 1, memory_order_relaxed);
    return source;
}

static inline void code_source_release(struct code_source *source)
{
    if (source && atomic_fetch_sub_explicit(&source->references, 1, memory_order_acq_rel) == 1)
        source->ops->destroy(source);
}
