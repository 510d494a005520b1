/* A garbage collector's pause, and the words in which a runtime tells of it. Shared with BPF code. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The one that a wait was for, or all zeros. */
struct gc_pause {
    uint64_t start_ns;
    uint64_t end_ns;
    bool is_whole_wait; /* also what came before and after it. Such a pause may end at WAIT_ONGOING, with the wait */
};

#define PAUSE_WORDS 4

/* Where a runtime notes its latest pause. The next one overwrites that, so it is read as a sampled wait ends. */
struct pause_probe {
    uint64_t addresses[PAUSE_WORDS]; /* zeros after the last */
};
