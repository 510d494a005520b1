#include "cli/console.h"

#include <jansson.h>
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

static void write_json(enum log_level level, const char *message)
{
    struct timespec now;
    struct tm parts;
    char seconds[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(seconds, sizeof(seconds), "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &parts));
    json_t *entry = json_pack("{s:o, s:s, s:s}", "time", json_sprintf("%s.%03ldZ", seconds, now.tv_nsec / 1000000),
                              "level", log_level_name(level), "message", message);
    char *line = json_dumps(entry, JSON_COMPACT);
    if (line)
        fprintf(stderr, "%s\n", line);
    free(line);
    json_decref(entry);
}

static void erase_status(struct console *console)
{
    if (console->shows_status)
        fputs(ERASE_LINE, stderr);
    console->shows_status = false;
}

static void write_message(void *context, enum log_level level, const char *message)
{
    static const int priorities[] = {LOG_ERR, LOG_WARNING, LOG_INFO, LOG_DEBUG};
    struct console *console = context;
    pthread_mutex_lock(&console->mutex);
    erase_status(console);
    if (console->is_json)
        write_json(level, message);
    else if (console->has_journal)
        fprintf(stderr, "<%d>%s\n", priorities[level], message);
    else if (console->names_levels)
        fprintf(stderr, "quartet: %s: %s\n", log_level_name(level), message);
    else
        fprintf(stderr, "quartet: %s\n", message);
    pthread_mutex_unlock(&console->mutex);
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

int console_open(struct console *console, const struct options *options)
{
    *console = (struct console){
        .log = log_new(log_level_from_name(options->log_level), write_message, console),
        .is_json = options->log_format && strcmp(options->log_format, "json") == 0,
        .names_levels = options->user == FOR_AGENT,
        .has_journal = leads_to_journal(),
        .mutex = PTHREAD_MUTEX_INITIALIZER,
    };
    if (console->log)
        return 0;
    console_error("out of memory");
    return -1;
}

void console_close(struct console *console)
{
    console_set_status(console, NULL);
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
    if (columns) {
        fprintf(stderr, ERASE_LINE "%.*s", columns, status);
        console->shows_status = true;
    } else {
        erase_status(console);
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
