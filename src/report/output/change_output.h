/* What changed from the base, beyond sampling noise. */
#pragma once

#include <jansson.h>

#include "report/report.h"

/* The largest change of the main sample type, as a text of the catalog; 0 if the two cannot be compared. */
uint32_t change_output_verdict(struct report *report);

json_t *change_output_describe(struct report *report, uint32_t type);

/* Logs and counts the functions that grew by more than this share of the base's total. -1 if it cannot tell. */
int change_output_gate(struct report *report, double limit, struct error *error);
