/* Reads a batch's times, once its profiles are read. */
#pragma once

#include "report/reading/input.h"

/* Gives the contents their slices within the input's span, and drops the deadlocks that came after it. */
int times_input_read(const struct report_input *input, struct input_contents *contents, struct error *error);
