#include "cli/progress_bar.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"

#define REDRAW_NS (100 * NS_PER_MS)
#define WIDTH 30

struct progress_bar progress_bar_start(struct console *console, int cancel_fd)
{
    return (struct progress_bar){console, cancel_fd, clock_monotonic_ns()};
}

bool progress_bar_advance(void *context, size_t done, size_t total)
{
    struct progress_bar *bar = context;
    if (clock_monotonic_ns() - bar->drawn_ns < REDRAW_NS)
        return true;
    bar->drawn_ns = clock_monotonic_ns();
    char cells[WIDTH + 1] = "", line[128];
    memset(cells, '#', WIDTH * done / total);
    snprintf(line, sizeof(line), "quartet: reading [%-*s] %zu of %zu", WIDTH, cells, done, total);
    console_set_status(bar->console, line);
    return poll(&(struct pollfd){.fd = bar->cancel_fd, .events = POLLIN}, 1, 0) <= 0;
}

void progress_bar_end(struct progress_bar *bar)
{
    console_set_status(bar->console, NULL);
}
