/* Writes the packets of a Perfetto trace, with a catalog's texts and stacks each sent once. Running out of memory
 * marks the catalog. */
#pragma once

#include <stdio.h>

#include "proto/perfetto_trace.pb-c.h"
#include "report/recording/catalog.h"

struct perfetto_stream {
    FILE *file;
    struct catalog *catalog;
    struct hash_table sent;
    ARRAY_OF(uint8_t) bytes;
};

enum perfetto_table {
    PERFETTO_CATEGORY,
    PERFETTO_EVENT_NAME,
    PERFETTO_ANNOTATION_NAME,
    PERFETTO_ANNOTATION_VALUE,
    PERFETTO_FUNCTION_NAME,
    PERFETTO_MAPPING_PATH,
    PERFETTO_MAPPING,
    PERFETTO_FRAME,
    PERFETTO_CALLSTACK,
};

/* The trace's clock is the wall clock. */
struct perfetto_stream perfetto_open(FILE *file, struct catalog *catalog, int64_t start_ns);
void perfetto_close(struct perfetto_stream *stream);

/* These give the number by which later packets name the thing. */
uint64_t perfetto_text(struct perfetto_stream *stream, enum perfetto_table table, uint32_t text);
uint64_t perfetto_callstack(struct perfetto_stream *stream, uint32_t stack);

void perfetto_write_track(struct perfetto_stream *stream, Perfetto__Track *track);
void perfetto_write_event(struct perfetto_stream *stream, int64_t time_ns, Perfetto__Event *event);
