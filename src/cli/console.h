/* Standard error: messages as text or JSON, and on a terminal one live status line below them. Thread-safe.
 *
 * A write to a full pipe or a stopped terminal blocks, and O_NONBLOCK would reach a launched command too, which shares
 * the open file. So a command that profiles leaves all writing to a thread that nothing waits for. */
#pragma once

#include <pthread.h>

#include "base/log.h"
#include "base/message_queue.h"
#include "options/options.h"

struct console {
    struct log *log; /* writes here */
    bool is_json;
    const struct line_style *style;
    struct message_queue *queue; /* NULL while each caller writes for itself */
    pthread_mutex_t mutex;
    bool shows_status;
    char warnings[8192]; /* the first ones, a line each */
};

/* Follows --log-level and --log-format. The console must stay where it is. It reports its own failure. */
int console_open(struct console *console, const struct options *options);
/* The same, but no call waits for standard error. Nothing is written before console_start or console_flush. */
int console_open_queued(struct console *console, const struct options *options);
/* Starts a thread, so it is due only after a command is forked and privileges are dropped. */
int console_start(struct console *console, struct error *error);
/* Both give standard error a few seconds to take what is queued. False if it did not. */
bool console_flush(struct console *console);
void console_close(struct console *console);

bool console_has_terminal(const struct console *console);

/* Whether one of the first warnings had this text, in either case. */
bool console_has_warned(struct console *console, const char *text);

/* Replaces the status line; NULL removes it. Does nothing unless Quartet has a terminal's foreground. */
void console_set_status(struct console *console, const char *status);

/* Whole lines as they are, in one write. Never dropped, so only for what is said once. */
void console_print(struct console *console, const char *text);

/* One line of "quartet: ...", for a failure before there is a console. */
void console_error(const char *format, ...) PRINTF_LIKE(1, 2);
