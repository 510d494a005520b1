#include "deliver/backend.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "deliver/upload_plan.h"

/* backends/NAME.c defines NAME_backend. */
#define BACKENDS(X) X(multipart) X(datadog) X(pyroscope) X(pyroscope_ingest) X(parca) X(otlp) X(otlp_grpc)

#define DECLARATION(name) extern const struct backend name##_backend;
#define ADDRESS(name) &name##_backend,

BACKENDS(DECLARATION)

const struct backend *const backends[] = {BACKENDS(ADDRESS) NULL};

const struct backend *backend_find(const char *name, size_t length)
{
    for (size_t i = 0; backends[i]; i++) {
        if (strlen(backends[i]->name) == length && strncasecmp(backends[i]->name, name, length) == 0)
            return backends[i];
    }
    return NULL;
}

const char *backend_format_time(uint64_t wall_ns, char text[BACKEND_TIME_BYTES])
{
    time_t seconds = (time_t)(wall_ns / NS_PER_S);
    struct tm utc;
    size_t length = strftime(text, BACKEND_TIME_BYTES, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &utc));
    snprintf(text + length, BACKEND_TIME_BYTES - length, ".%09lluZ", wall_ns % NS_PER_S);
    return text;
}

char *backend_json_text(json_t *value)
{
    /* Not json_dumps, whose memory comes from whatever allocator a host has given Jansson. */
    size_t length = value ? json_dumpb(value, NULL, 0, JSON_COMPACT) : 0;
    char *text = length ? calloc(length + 1, 1) : NULL;
    if (text && json_dumpb(value, text, length, JSON_COMPACT) != length) {
        free(text);
        text = NULL;
    }
    json_decref(value);
    return text;
}

struct request_plan *backend_new_plan(const struct backend *backend, const struct batch *batch, struct error *error)
{
    return backend->new_plan ? backend->new_plan(batch, error) : upload_plan_new(batch, backend->series, error);
}
