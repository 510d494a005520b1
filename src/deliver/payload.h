/* What one request carries. */
#pragma once

#include "base/array.h"
#include "deliver/progress.h"
#include "deliver/series_rules.h"
#include "model/batch.h"
#include "model/process_identity.h"

#define SERIES_MAX_LABELS 100

/* One view of one series, or a stretch of it. */
struct piece {
    const struct view *view;
    const char *labels;  /* the series': "key\0value\0" for each, then "\0" */
    struct blob profile; /* gzipped */
};

struct payload {
    const struct batch *batch;
    struct item_range range;
    ARRAY_OF(struct piece) pieces; /* none for a backend without series */
    struct blob message;           /* from a backend's own plan */
    size_t plain_bytes;
};

void payload_clear(struct payload *payload);

/* Returns how many there are. */
size_t piece_labels(const struct piece *piece, struct label labels[SERIES_MAX_LABELS]);
