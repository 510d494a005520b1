/* Messages for the user. The library never prints: its owner supplies the writer. Thread-safe. */
#pragma once

#include "base/macros.h"

enum log_level {
    LOG_LEVEL_ERROR,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_INFO,
    LOG_LEVEL_DEBUG,
};

const char *log_level_name(enum log_level level);
/* LOG_LEVEL_INFO for NULL or an unknown name. */
enum log_level log_level_from_name(const char *name);

/* `message` is valid UTF-8 without control characters. Calls never overlap. Collectors call it, so in a
 * running profiler it must not block; see message_queue.h. */
typedef void log_writer(void *context, enum log_level level, const char *message);

struct log;

struct log *log_new(enum log_level most_detailed, log_writer *writer, void *context);
void log_free(struct log *log); /* accepts NULL */

/* Accepts a NULL log. Messages with one format are rate-limited together; the next one that passes says how many
 * were left out. */
void log_write(struct log *log, enum log_level level, const char *format, ...) PRINTF_LIKE(3, 4);

#define log_error(log, ...) log_write(log, LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warning(log, ...) log_write(log, LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_info(log, ...) log_write(log, LOG_LEVEL_INFO, __VA_ARGS__)
#define log_debug(log, ...) log_write(log, LOG_LEVEL_DEBUG, __VA_ARGS__)
