/* Tells V8's builtins from the code that it generates. To keep calls short, V8 maps its builtins a second time beside
 * that code. Where it cannot, as on overlayfs, it copies them, and such a frame is moved back into the file, which has
 * its name. One thread at a time. */
#pragma once

#include "runtime/runtime_stack.h"
#include "runtime/v8/objects.h"

struct module;

struct v8_builtins {
    const struct module *module; /* V8's own */
    uint64_t linked_address;     /* of the first builtin; 0 in a stripped file */
    struct v8_copy {
        struct runtime_code range;
        bool is_in_file;
    } copies[4]; /* the latest: each isolate may have its own */
    size_t copy_count;
};

/* For v8_builtins.linked_address. */
uint64_t v8_builtins_find(const struct elf_file *file);

enum v8_place {
    V8_PLACE_FILE,
    V8_PLACE_COPY,
    V8_PLACE_GENERATED,
    V8_PLACE_NONE, /* not code at all */
};

enum v8_place v8_builtins_place(struct v8_builtins *builtins, struct v8_reader *reader,
                                const struct runtime_sample *sample, uint64_t address);
/* For an address in a copy. The frame has no source if the file does not say where its builtins are. */
struct frame v8_builtins_original(const struct v8_builtins *builtins, uint64_t address);
