/* Shows on a terminal how far a report has read. A quick one shows nothing. */
#pragma once

#include "cli/console.h"

struct progress_bar {
    struct console *console;
    int cancel_fd; /* once readable, the reading stops; or -1 */
    uint64_t drawn_ns;
};

struct progress_bar progress_bar_start(struct console *console, int cancel_fd);
/* A report's progress callback, with the bar as its context. */
bool progress_bar_advance(void *context, size_t done, size_t total);
void progress_bar_end(struct progress_bar *bar);
