/* What is wrong with the recorded programs, the most important first. docs/findings.md has the rules. Running out of
 * memory marks the catalog. */
#pragma once

#include "report/analysis/finding.h"

/* At most MAX_FINDINGS. They point into the recording. */
finding_list findings_make(const struct recording *recording);
