/* Standard error: messages as text or JSON, and on a terminal one live status line below them. Thread-safe. */
#pragma once

#include <pthread.h>

#include "base/log.h"
#include "profiler/options.h"

struct console {
    struct log *log; /* writes here */
    bool is_json;
    bool names_levels;
    bool has_journal;
    pthread_mutex_t mutex;
    bool shows_status;
};

/* Follows --log-level and --log-format. The console must stay where it is. It reports its own failure. */
int console_open(struct console *console, const struct options *options);
void console_close(struct console *console);

bool console_has_terminal(const struct console *console);

/* Replaces the status line; NULL removes it. Does nothing unless Quartet has a terminal's foreground. */
void console_set_status(struct console *console, const char *status);

/* One line of "quartet: ...", for a failure before there is a console. */
void console_error(const char *format, ...) PRINTF_LIKE(1, 2);
