/* The processes' memory, for each kind of output. Running out of memory marks the catalog. */
#pragma once

#include <jansson.h>

#include "report/analysis/memory_growth.h"
#include "report/output/words.h"

/* "412 MiB resident; anonymous memory grew by 96 MiB in 30 s". */
struct words memory_words_size(const struct memory_growth *growth);
/* What the profile explains of that, and the Java heap. Either may be empty. */
struct words memory_words_explained(const struct memory_growth *growth);
struct words memory_words_java(const struct memory_growth *growth);

/* The summary's section; it starts with a blank line, or prints nothing. */
void memory_print_summary(const struct recording *recording, FILE *stream);

/* Adds `memory`. */
void memory_add_json(const struct recording *recording, json_t *root);
