/* What is known of the code objects of all Python processes. A function is kept once, however many have loaded it.
 * Each of its two tables starts afresh when full. Thread-safe. */
#pragma once

#include "runtime/python/chain.h"
#include "runtime/runtime_symbols.h"

/* As a sample saw it. */
struct python_frame {
    uint64_t code;
    uint64_t globals;
    uint32_t cookie;
    int32_t offset;
};

struct python_place {
    char function[RUNTIME_NAME_MAX_BYTES];
    char file[RUNTIME_NAME_MAX_BYTES];
    uint32_t line;
    uint32_t first_line;
};

struct python_functions;

struct python_functions *python_functions_new(size_t max_bytes);
void python_functions_free(struct python_functions *functions); /* accepts NULL */

/* A number for a program's settings that no other has had. */
uint64_t python_functions_next_serial(struct python_functions *functions);

/* Reads the code object through the walk's thread and buffer unless it is known. False if it is gone by now. */
bool python_functions_find(struct python_functions *functions, struct runtime_walk *walk,
                           const struct python_frame *frame, struct python_place *place);
/* For code that is gone. Keeps the note's names for later frames, which get no line. */
void python_functions_take_note(struct python_functions *functions, const struct python_settings *settings,
                                const struct python_note *note);
