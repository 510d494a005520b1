#include "cli/console.h"

#include <inttypes.h>
#include <jansson.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <syslog.h>
#include <time.h>
#include <unistd.h>

#include "base/text.h"

#define ERASE_LINE "\r\033[K"

/* Constants, since a thread that is stuck in a write outlives the console. */
struct line_style {
    char *(*format)(enum log_level level, const char *message); /* from malloc, or NULL */
};

static char *format_json(enum log_level level, const char *message)
{
    struct timespec now;
    struct tm parts;
    char seconds[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(seconds, sizeof(seconds), "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &parts));
    json_t *entry = json_pack("{s:o, s:s, s:s}", "time", json_sprintf("%s.%03ldZ", seconds, now.tv_nsec / 1000000),
                              "level", log_level_name(level), "message", message);
    char *text = json_dumps(entry, JSON_COMPACT);
    char *line = text ? text_format("%s\n", text) : NULL;
    free(text);
    json_decref(entry);
    return line;
}

static char *format_for_journal(enum log_level level, const char *message)
{
    static const int priorities[] = {LOG_ERR, LOG_WARNING, LOG_INFO, LOG_DEBUG};
    return text_format("<%d>%s\n", priorities[level], message);
}

static char *format_with_level(enum log_level level, const char *message)
{
    return text_format("quartet: %s: %s\n", log_level_name(level), message);
}

static char *format_plain(enum log_level level UNUSED, const char *message)
{
    return text_format("quartet: %s\n", message);
}

static const struct line_style json_style = {format_json}, journal_style = {format_for_journal},
                               level_style = {format_with_level}, plain_style = {format_plain};

/* Not through stdio, whose lock a stuck thread would hold at the exit. */
static void write_text(void *context UNUSED, int kind UNUSED, const char *text)
{
    while (*text) {
        ssize_t written = write(STDERR_FILENO, text, strlen(text));
        if (written > 0)
            text += written;
        else if (written < 0 && errno == EAGAIN) /* a command has made the stream non-blocking */
            poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, -1);
        else if (written == 0 || errno != EINTR)
            return;
    }
}

static void write_drop_notice(void *context, uint64_t count)
{
    const struct line_style *style = context;
    char message[96];
    snprintf(message, sizeof(message), "%" PRIu64 " messages were dropped while standard error was blocked", count);
    char *line = style->format(LOG_LEVEL_WARNING, message);
    write_text(NULL, 0, line ? line : "");
    free(line);
}

static void emit(struct console *console, const char *text, bool may_drop)
{
    if (!console->queue)
        write_text(NULL, 0, text);
    else if (may_drop)
        message_queue_push(console->queue, 0, text);
    else
        message_queue_force(console->queue, 0, text);
}

static void erase_status(struct console *console)
{
    if (console->shows_status)
        emit(console, ERASE_LINE, false);
    console->shows_status = false;
}

static void print(struct console *console, const char *text, bool may_drop)
{
    pthread_mutex_lock(&console->mutex);
    erase_status(console);
    emit(console, text, may_drop);
    pthread_mutex_unlock(&console->mutex);
}

void console_print(struct console *console, const char *text)
{
    print(console, text, false);
}

static void remember_warning(struct console *console, const char *message)
{
    pthread_mutex_lock(&console->mutex);
    size_t length = strlen(console->warnings);
    snprintf(console->warnings + length, sizeof(console->warnings) - length, "%s\n", message);
    pthread_mutex_unlock(&console->mutex);
}

bool console_has_warned(struct console *console, const char *text)
{
    pthread_mutex_lock(&console->mutex);
    bool has_warned = strcasestr(console->warnings, text);
    pthread_mutex_unlock(&console->mutex);
    return has_warned;
}

static void write_message(void *context, enum log_level level, const char *message)
{
    struct console *console = context;
    if (level == LOG_LEVEL_WARNING)
        remember_warning(console, message);
    char *line = console->style->format(level, message);
    print(console, line ? line : "quartet: out of memory\n", true);
    free(line);
}

/* The variable is inherited by children whose standard error leads elsewhere, so it must match. */
static bool leads_to_journal(void)
{
    const char *announced = getenv("JOURNAL_STREAM");
    struct stat stream;
    if (!announced || fstat(STDERR_FILENO, &stream))
        return false;
    char actual[48];
    snprintf(actual, sizeof(actual), "%ju:%ju", (uintmax_t)stream.st_dev, (uintmax_t)stream.st_ino);
    return strcmp(announced, actual) == 0;
}

static const struct line_style *choose_style(const struct options *options)
{
    if (options->log_format && strcmp(options->log_format, "json") == 0)
        return &json_style;
    if (leads_to_journal())
        return &journal_style;
    return options->user == FOR_AGENT ? &level_style : &plain_style;
}

int console_open(struct console *console, const struct options *options)
{
    *console = (struct console){
        .log = log_new(log_level_from_name(options->log_level), write_message, console),
        .is_json = choose_style(options) == &json_style,
        .style = choose_style(options),
        .mutex = PTHREAD_MUTEX_INITIALIZER,
    };
    if (console->log)
        return 0;
    console_error("out of memory");
    return -1;
}

int console_open_queued(struct console *console, const struct options *options)
{
    if (console_open(console, options))
        return -1;
    console->queue = message_queue_new((struct message_writer){write_text, write_drop_notice, (void *)console->style});
    if (console->queue)
        return 0;
    console_close(console);
    console_error("out of memory");
    return -1;
}

int console_start(struct console *console, struct error *error)
{
    return message_queue_start(console->queue, error);
}

bool console_flush(struct console *console)
{
    if (console->queue)
        console_start(console, NULL);
    return message_queue_flush(console->queue);
}

void console_close(struct console *console)
{
    console_set_status(console, NULL);
    /* A thread that is stuck keeps its queue until the process ends. */
    if (console_flush(console))
        message_queue_free(console->queue);
    log_free(console->log);
    pthread_mutex_destroy(&console->mutex);
}

bool console_has_terminal(const struct console *console)
{
    const char *terminal = getenv("TERM");
    return !console->is_json && isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
}

/* 0 where a status line would be in the way. */
static int status_columns(const struct console *console)
{
    struct winsize size;
    if (!console_has_terminal(console) || ioctl(STDERR_FILENO, TIOCGWINSZ, &size))
        return 0;
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    if (foreground >= 0 && foreground != getpgrp())
        return 0;
    return size.ws_col ? size.ws_col - 1 : 79;
}

void console_set_status(struct console *console, const char *status)
{
    int columns = status ? status_columns(console) : 0;
    pthread_mutex_lock(&console->mutex);
    if (!columns) {
        erase_status(console);
    } else if (!console->queue || !message_queue_is_behind(console->queue)) {
        char line[1024];
        snprintf(line, sizeof(line), ERASE_LINE "%.*s", columns, status);
        emit(console, line, false);
        console->shows_status = true;
    }
    pthread_mutex_unlock(&console->mutex);
}

void console_error(const char *format, ...)
{
    char raw[1024];
    char message[1200];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof(raw), format, arguments);
    va_end(arguments);
    text_clean(message, sizeof(message), raw, sizeof(raw));
    fprintf(stderr, "quartet: %s\n", message);
}
