/* What machine code says about a frame that has a frame pointer. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct frame_size {
    uint64_t bytes; /* from the stack pointer up to the frame pointer */
    bool is_fixed;  /* otherwise that is only the least */
};

/* Takes a function's code from its start to where it stands. False if that sets no frame pointer. */
bool arch_frame_size(const uint8_t *code, size_t count, struct frame_size *size);

#define CALL_INDIRECT UINT64_MAX

/* `code` is the eight bytes before the address. The target of the call that they end with, or 0 if there is none. */
uint64_t arch_call_before(uint64_t return_address, uint64_t code);

#define ARCH_LINKER_STUB_BYTES 16

/* Whether the code at a call's target only passes the call on to another file, as an entry of the PLT does. */
bool arch_is_linker_stub(const uint8_t *code, size_t count);
