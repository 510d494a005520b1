/* Writes an ExportProfilesServiceRequest. */
#pragma once

#include "deliver/otlp/observations.h"
#include "deliver/progress.h"

/* Takes as many observations from the start of `range` as fit, at least one, and shortens the range to those. The
 * caller frees the bytes. */
int otlp_request_pack(struct otlp_observations *observations, struct item_range *range, size_t max_bytes,
                      struct blob *message, struct error *error);
