/* Gaps as sentences, for the summary, the page and warnings. */
#pragma once

#include <stdio.h>

#include "report/recording/recording.h"

/* Such as "Allocation not measured in shop (100): it runs without the sampler", for those of the gap's told_profiles
 * that are among `profiles`. It leaves out the remedy. */
void gap_words_print(FILE *stream, const struct recording *recording, const struct gap *gap, unsigned profiles);

/* The same as a text of the catalog. */
uint32_t gap_words_text(const struct recording *recording, const struct gap *gap, unsigned profiles);
