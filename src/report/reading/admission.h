/* Whether an input's values can be added to what a recording holds. */
#pragma once

#include "report/reading/input.h"
#include "report/reading/query.h"
#include "report/recording/recording.h"

/* Finds, before anything is added, the units and values for which an input is to be left out whole. */
int admission_check(const struct recording *recording, const struct input_contents *contents,
                    const struct report_query *query, struct error *error);

int admission_check_unit(const struct catalog *catalog, uint32_t number, const struct value_type *type,
                         struct error *error);
int admission_add_magnitude(int64_t *magnitude, int64_t value, const struct value_type *type, struct error *error);
