/* Recognises the calls and jumps whose target is written in the instruction. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct branch {
    enum {
        BRANCH_NONE,
        BRANCH_CALL,
        BRANCH_JUMP
    } kind;
    size_t length;    /* of the instruction, whatever it is; at least 1 */
    int64_t distance; /* from its start */
};

struct branch branch_decode(const uint8_t *code, size_t count);
