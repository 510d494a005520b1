/* The top of a thread's stack, as it was at one moment. */
#pragma once

#include <string.h>

#include "unwind/host_step.h"

struct stack_copy {
    struct unwind_memory memory;
    uint64_t address;
    const uint8_t *bytes;
    size_t count;
    bool overrun; /* the last read that failed lay past the end */
};

static inline bool stack_copy_read(struct stack_copy *copy, uint64_t address, void *bytes, size_t count)
{
    if (address < copy->address || count > copy->count || address - copy->address > copy->count - count) {
        copy->overrun = address >= copy->address;
        return false;
    }
    memcpy(bytes, copy->bytes + (address - copy->address), count);
    return true;
}

static inline bool stack_copy_read_word(struct unwind_memory *memory, uint64_t address, uint64_t *word)
{
    return stack_copy_read(CONTAINER_OF(memory, struct stack_copy, memory), address, word, sizeof(*word));
}

static inline struct stack_copy stack_copy_of(uint64_t address, const void *bytes, size_t count)
{
    return (struct stack_copy){{.read = stack_copy_read_word}, address, bytes, count, false};
}
