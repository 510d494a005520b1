/* What a frame's name and module say about it: whose code it is, and whether a report should name it. */
#pragma once

#include <stdbool.h>

enum frame_origin {
    ORIGIN_NATIVE,
    ORIGIN_KERNEL,
    ORIGIN_RUNTIME,
    ORIGIN_MARKER, /* a bracketed frame, which stands for what could not be kept or named */
};

struct frame_traits {
    enum frame_origin origin;
    bool plumbing;    /* a system library, standard library or allocator: its caller is the one to name */
    bool interpreter; /* plumbing too, where the stack has the frames of the program that it runs */
    bool is_lock;     /* an application's own lock, which makes plumbing of what it calls */
    bool is_internal; /* means little even where nothing else can be named */
    bool unnamed;
    bool waits_for_work;
};

/* `file` and `module` may be "". */
struct frame_traits frame_traits_of(const char *name, const char *file, const char *module);
