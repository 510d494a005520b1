/* What `doctor` has found, as the JSON that it prints, and the messages that explain it. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/log.h"

enum verdict {
    VERDICT_WORKS,
    VERDICT_LIMITED,
    VERDICT_FAILS,
};

/* {"status", "detail", "remedy"}; the remedy may be NULL. */
json_t *finding_new(enum verdict verdict, const char *detail, const char *remedy);
bool finding_fails(const json_t *finding);

/* For text that a target chose. */
json_t *finding_text(const char *text);

/* A log that appends its messages to a JSON array. NULL when out of memory. */
struct log *findings_log_new(json_t *notes);

void findings_print(const json_t *findings);
