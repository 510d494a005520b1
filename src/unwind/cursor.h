/* The registers of the frame that a stack walk has reached. Shared with BPF code. */
#pragma once

#include <stdint.h>

#include "base/arch/arch.h"
#include "base/macros.h"

#define UNWIND_MAX_FRAMES 512

enum guess {
    GUESSED_BY_CODE = 1,
    GUESSED_BY_FRAME_POINTER = 2,
    GUESSED_BY_SCAN = 4,
};

struct unwind_cursor {
    uint64_t pc;
    uint64_t registers[ARCH_REGISTER_COUNT];
    uint32_t known;      /* a bit for each register whose value holds in this frame; others keep the leaf's */
    uint8_t interrupted; /* pc is where the thread stopped, not a return address */
    uint8_t guessed;     /* an enum guess, if no unwind data vouched for the step that led here */
    uint16_t guesses;    /* those of all steps so far */
};

#define UNWIND_ALL_REGISTERS ((uint32_t)((1ULL << ARCH_REGISTER_COUNT) - 1))

/* The address that stands for the frame. A return address may lie in the next function, or on the next line. */
SHARED_INLINE uint64_t unwind_cursor_address(const struct unwind_cursor *cursor)
{
    return cursor->pc - 1 + cursor->interrupted;
}
