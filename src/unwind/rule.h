/* How to get from a frame to its caller, and the blocks in which such rules are stored. Shared with BPF code. */
#pragma once

#include <stdint.h>

#include "base/macros.h"

/* Each kind is a way to find the canonical frame address (CFA): the stack pointer before the call. */
enum rule_kind {
    RULE_NONE,          /* nothing is known, so a frame pointer is worth a try */
    RULE_REGISTER,      /* register + offset */
    RULE_INDIRECT,      /* *(register + offset) + operand */
    RULE_PLT,           /* sp + offset, and 8 more from byte `operand` of each 16-byte entry */
    RULE_FRAME_POINTER, /* the frame register leads to the caller's, with the return address above it */
    RULE_SIGNAL,        /* the kernel saved the interrupted registers on the stack */
    RULE_ROOT,          /* there is no caller; with an `operand`, the frame's address is not a return address either */
    RULE_GOROUTINE,     /* Go has saved the caller's place in the goroutine at `offset` in its record of the thread */
    RULE_UNSUPPORTED,
};

enum rule_flag {
    RULE_RETURN_IN_REGISTER = 1, /* return_slot is a register's number */
    RULE_FRAME_SAVED = 2,
    RULE_EXTRA_SAVED = 4,
    RULE_FRAME_FROM_FRAME = 8, /* frame_slot counts from the frame register, as in a realigned frame */
    RULE_INFERRED = 16,        /* from the machine code, for want of unwind data */
    RULE_RETURN_NEARBY = 32,   /* return_slot is the bytes from this frame's address to where it will jump back */
    RULE_SCANNED = 64,         /* from a search of the stack */
    RULE_ROOT_IN_CHILD = 128,  /* just after clone, which returns 0 in a thread that has no caller */
};

/* A slot is a place on the stack, in 8-byte words from the CFA. */
struct unwind_rule {
    int32_t offset;
    int16_t return_slot;
    int16_t frame_slot;
    int16_t extra_slot;
    uint8_t kind;
    uint8_t base_register;
    uint8_t operand;
    uint8_t flags;
    uint8_t index_register;  /* 1 + a register that counts further words before an indirect rule's load, or 0 */
    uint8_t is_go_scheduler; /* whatever goroutine the thread has now is not among this frame's callers */
};

/* A file's code is cut into chunks. A chunk's rules fill one block, or a short run of them. */
#define UNWIND_CHUNK_SHIFT 13
#define UNWIND_CHUNK_BYTES (1U << UNWIND_CHUNK_SHIFT)
#define UNWIND_BLOCK_ROWS 128
#define UNWIND_BLOCK_RULES 32

/* Needs nothing outside itself, so any block can be evicted. With the kernel's own header it fits 1 KiB. */
struct unwind_block {
    uint32_t limit;                     /* serves offsets in the chunk below this */
    uint16_t starts[UNWIND_BLOCK_ROWS]; /* ascending offsets in the chunk, padded with 0xffff */
    uint8_t rule_of[UNWIND_BLOCK_ROWS];
    struct unwind_rule rules[UNWIND_BLOCK_RULES];
};

_Static_assert(sizeof(struct unwind_block) == 900, "BPF code and the host must agree");

SHARED_INLINE const struct unwind_rule *unwind_block_find(const struct unwind_block *block, uint32_t offset)
{
    /* Without branches, so that the verifier has one path to follow instead of 128. */
    uint64_t row = 0;
    for (uint64_t step = UNWIND_BLOCK_ROWS / 2; step; step /= 2) {
        int64_t distance = (int64_t)block->starts[(row | step) % UNWIND_BLOCK_ROWS] - (int64_t)offset - 1;
        __asm__("" : "+r"(distance));
        row |= (uint64_t)(distance >> 63) & step;
        __asm__("" : "+r"(row)); /* Linux 6.1 loses its bounds here, so the remainders must stay */
    }
    return &block->rules[block->rule_of[row % UNWIND_BLOCK_ROWS] % UNWIND_BLOCK_RULES];
}
