#include "base/log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/hash_table.h"
#include "base/text.h"

#define BURST_MESSAGES 5
#define BURST_NS (60 * NS_PER_S)

/* Keyed by the address of a format, so the table is bounded by the program's text. */
struct burst {
    const char *format;
    uint64_t start_ns;
    uint32_t written;
    uint32_t left_out;
};

struct log {
    enum log_level most_detailed;
    log_writer *writer;
    void *context;
    pthread_mutex_t mutex;
    struct hash_table bursts;
};

const char *log_level_name(enum log_level level)
{
    static const char *const names[] = {"error", "warning", "info", "debug"};
    return names[level];
}

enum log_level log_level_from_name(const char *name)
{
    for (enum log_level level = LOG_LEVEL_ERROR; name && level <= LOG_LEVEL_DEBUG; level++)
        if (strcmp(name, log_level_name(level)) == 0)
            return level;
    return LOG_LEVEL_INFO;
}

struct log *log_new(enum log_level most_detailed, log_writer *writer, void *context)
{
    struct log *log = malloc(sizeof(*log));
    if (!log)
        return NULL;
    *log = (struct log){most_detailed, writer, context, PTHREAD_MUTEX_INITIALIZER, HASH_TABLE_OF(struct burst, format)};
    return log;
}

void log_free(struct log *log)
{
    if (!log)
        return;
    hash_table_clear(&log->bursts);
    pthread_mutex_destroy(&log->mutex);
    free(log);
}

static bool may_write(struct log *log, const char *format, uint32_t *left_out)
{
    struct burst *burst = hash_table_insert(&log->bursts, &format, NULL);
    if (!burst)
        return true;
    uint64_t now_ns = clock_monotonic_ns();
    if (!burst->written || now_ns - burst->start_ns >= BURST_NS) {
        *left_out = burst->left_out;
        *burst = (struct burst){.format = format, .start_ns = now_ns};
    }
    if (burst->written == BURST_MESSAGES) {
        burst->left_out++;
        return false;
    }
    burst->written++;
    return true;
}

void log_write(struct log *log, enum log_level level, const char *format, ...)
{
    if (!log || level > log->most_detailed)
        return;
    pthread_mutex_lock(&log->mutex);
    uint32_t left_out = 0;
    if (level == LOG_LEVEL_DEBUG || may_write(log, format, &left_out)) {
        char raw[1024];
        char message[1200];
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(raw, sizeof(raw), format, arguments);
        va_end(arguments);
        size_t length = text_clean(message, sizeof(message) - 64, raw, sizeof(raw));
        if (left_out)
            snprintf(message + length, sizeof(message) - length, " (%u like it were left out)", left_out);
        log->writer(log->context, level, message);
    }
    pthread_mutex_unlock(&log->mutex);
}
