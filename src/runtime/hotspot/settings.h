/* What a walk must know of one JVM, and the words that it leaves for each frame. Shared with BPF code. */
#pragma once

#include "runtime/walk.h"

#define HOTSPOT_MAX_HEAPS 4 /* from 27 the hottest methods may have one of their own */

#ifdef __bpf__
/* Verified once, instead of once for each path that leads to it. Such a function must test its pointers. */
#define HOTSPOT_FUNCTION __noinline
#else
#define HOTSPOT_FUNCTION static inline
#endif

/* A member of one of the VM's structures. Releases differ in where it is and in how wide. */
struct hotspot_field {
    uint16_t offset;
    uint16_t bytes;
};

struct hotspot_heap {
    uint64_t start;
    uint64_t bytes;
    uint64_t segment_map;
};

/* Offsets in a Continuation and its StackChunks. All zeros where they cannot be followed. */
struct hotspot_chunk_layout {
    uint64_t reference_base;
    uint64_t zgc_good_mask_address; /* or 0 */
    uint8_t reference_shift, reference_bytes;
    uint8_t tail, parent, sp, stack;
    uint8_t bottom, arguments; /* the first releases of 21 have a size, less a number of arguments */
};

struct __attribute__((may_alias)) hotspot_settings {
    uint64_t code_start; /* around all the heaps */
    uint64_t code_bytes;
    struct hotspot_heap heaps[HOTSPOT_MAX_HEAPS];
    uint64_t interpreter_start;
    uint64_t interpreter_bytes;
    uint64_t call_stub_return; /* where the outermost Java frame returns to */
    uint32_t segment_shift;
    uint32_t block_header_bytes;
    uint32_t nmethod_bytes;

    struct hotspot_field blob_name, blob_header_bytes, frame_words, frame_complete, code_begin;
    struct hotspot_field compile_id, verified_entry, deopt_handler, deopt_handle_handler, original_pc;
    struct hotspot_field const_method, interpreter_entry, constants, name_index, code_size;
    struct hotspot_field pool_holder, class_name;
    uint32_t pool_bytes;
    uint32_t sender_sp_register; /* on arm64, where the interpreter gets its caller's stack pointer */
    struct hotspot_chunk_layout chunks;
};

_Static_assert(sizeof(struct hotspot_settings) <= sizeof(struct runtime_settings), "it travels in one");
_Static_assert(offsetof(struct hotspot_settings, code_start) == offsetof(struct runtime_settings, code.start) &&
                   offsetof(struct hotspot_settings, code_bytes) == offsetof(struct runtime_settings, code.bytes),
               "the kernel's walk finds the code there");

/* A frame's first word is its kind, its depth in the walk, and an address. The second word identifies what was at the
 * address, since the VM may have put something else there by the time that the host looks. */
enum hotspot_frame_kind {
    HOTSPOT_INTERPRETED, /* a Method; its fingerprint above the low half of the bytecode pointer */
    HOTSPOT_COMPILED,    /* an nmethod; its compile id above an offset in its code, or HOTSPOT_NO_OFFSET */
    HOTSPOT_STUB,        /* a blob's name; the first bytes of that */
    HOTSPOT_CALL_STUB,
    HOTSPOT_INTERPRETER, /* between two methods */
    HOTSPOT_CONTINUATION_ENTRY,
};

#define HOTSPOT_DEPTH_SHIFT 48
#define HOTSPOT_KIND_SHIFT 61
#define HOTSPOT_READ_LATE (1ULL << 60) /* from a copy of the stack, so the identity is of a later time */
#define HOTSPOT_ADDRESS_MASK ((1ULL << HOTSPOT_DEPTH_SHIFT) - 1)
#define HOTSPOT_DEPTH_MASK 0xfffU
#define HOTSPOT_NO_OFFSET 0xffffffffU

SHARED_INLINE const struct hotspot_settings *hotspot_settings_of(const struct runtime_walk *walk)
{
    return (const struct hotspot_settings *)&walk->settings;
}

SHARED_INLINE void hotspot_push(struct runtime_walk *walk, uint64_t kind, uint64_t address, uint64_t identity)
{
    uint64_t place = kind << HOTSPOT_KIND_SHIFT | (uint64_t)walk->depth << HOTSPOT_DEPTH_SHIFT;
    runtime_walk_push(walk, place | (address & HOTSPOT_ADDRESS_MASK), identity);
}

/* Both give 0 for what cannot be read. */
SHARED_INLINE uint64_t hotspot_read_word(struct runtime_walk *walk, uint64_t address)
{
#ifdef __bpf__
    /* The helper gives zeros when it fails, and a branch here would double the verifier's paths. */
    runtime_read(walk, address, walk->buffer, sizeof(*walk->buffer));
    return walk->buffer[0];
#else
    uint64_t word;
    return runtime_read(walk, address, &word, sizeof(word)) ? word : 0;
#endif
}

SHARED_INLINE uint64_t hotspot_read_field(struct runtime_walk *walk, uint64_t base, struct hotspot_field field)
{
    uint32_t spare_bits = (64 - 8U * field.bytes) % 64;
    return hotspot_read_word(walk, base + field.offset) << spare_bits >> spare_bits;
}

/* For a member that is a pointer in some releases, and in others an offset from `origin`. */
SHARED_INLINE uint64_t hotspot_read_place(struct runtime_walk *walk, uint64_t base, struct hotspot_field field,
                                          uint64_t origin)
{
    uint64_t is_offset = 1 - field.bytes / 8U;
    return hotspot_read_field(walk, base, field) + origin * is_offset;
}
