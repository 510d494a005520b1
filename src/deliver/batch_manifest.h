/* What delivery needs from batch.json. */
#pragma once

#include "base/error.h"
#include "base/intern_table.h"
#include "model/batch.h"

/* Sets the batch's seq and times from its manifest. `profiles` gets the PROFILE_BIT of each one that is listed. */
int batch_manifest_read(struct batch *batch, unsigned *profiles, struct error *error);

/* Empty if the manifest names none. */
void batch_manifest_hostname(const struct batch *batch, char *hostname, size_t hostname_bytes);

/* Adds the keys of the labels that programs set on their own samples. Their values have no bound, so they must never
 * name a series. False without memory. */
bool batch_manifest_program_labels(const struct batch *batch, struct intern_table *keys);
