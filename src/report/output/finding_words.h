/* A finding as a sentence or two. Running out of memory marks the catalog. */
#pragma once

#include "report/analysis/findings.h"

/* A text of the catalog, which starts with the function's name. */
uint32_t finding_words(const struct recording *recording, const struct finding *finding);
