/* Findings in the summary and in JSON, each with the way to its evidence. */
#pragma once

#include <jansson.h>

#include "report/analysis/findings.h"
#include "report/report.h"

/* The samples behind a finding. Each is a text of the catalog, or 0 for any. */
struct evidence {
    uint32_t type;
    uint32_t function;
    uint32_t label; /* KEY=VALUE */
    bool needs_idle;
    uint32_t wait;
};

struct evidence finding_evidence(struct catalog *catalog, const struct finding *finding);

/* The first `with_commands` get the command that shows their evidence. */
void finding_output_print(struct report *report, const finding_list *findings, size_t columns, size_t lines_each,
                          size_t with_commands, FILE *stream);

json_t *finding_output_describe(struct report *report);
