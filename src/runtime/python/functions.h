/* The names and lines of Python's code objects. Thread-safe. */
#pragma once

#include "runtime/name_cache.h"
#include "runtime/python/chain.h"

/* As a sample saw it. */
struct python_frame {
    uint64_t code;
    uint64_t globals;
    uint32_t cookie;
    int32_t offset;
};

/* Reads the code object through the walk's thread and buffer unless it is known. False if it is gone by now. */
bool python_functions_find(struct name_cache *names, struct runtime_walk *walk, const struct python_frame *frame,
                           struct cached_name *place);
/* For code that is gone. Keeps the note's names for later frames, which get no line. */
void python_functions_take_note(struct name_cache *names, const struct python_settings *settings,
                                const struct python_note *note);
