/* Cuts a reply of the API server into its pods or events as it comes, so that neither a long list nor one odd pod costs
 * much memory or the other pods. It leaves out each `spec` and `managedFields`. Not thread-safe. */
#pragma once

#include <jansson.h>

#include "base/array.h"

struct json_text {
    ARRAY_OF(char) bytes;
    size_t values;
    bool is_too_large;
};

/* Set the first three fields, and leave the rest zero. */
struct reply_reader {
    bool is_list; /* otherwise a watch, which is one event after another */
    void (*take)(void *context, const json_t *document);
    void *context;

    size_t skipped; /* documents that were too large or not JSON */

    struct json_text document;
    struct json_text envelope; /* a list without its items */
    size_t depth;
    size_t hidden_depth; /* at which the value that is being left out begins, or 0 */
    size_t since_escape; /* bytes since a string's last escape began */
    bool in_items, in_string;
};

void reply_reader_feed(struct reply_reader *reader, const char *bytes, size_t count);

/* Frees its memory. Returns a list without its items, or NULL if the reply was no whole list. */
json_t *reply_reader_finish(struct reply_reader *reader);
