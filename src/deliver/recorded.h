/* Finds and reads batches that were recorded earlier. */
#pragma once

#include "base/array.h"
#include "base/error.h"
#include "model/batch.h"

/* Owns the paths. */
typedef ARRAY_OF(char *) recorded_paths;

/* Adds the batch folder or spool file `path`, or those below that folder, oldest first. Fails if there is none. */
int recorded_find(const char *path, recorded_paths *found, struct error *error);

/* Keeps the first of several paths to one batch, since it must not be counted twice. */
int recorded_drop_repeats(recorded_paths *found, struct error *error);
void recorded_paths_clear(recorded_paths *found);

/* Checks the profiles too: a backend that takes them as they are would pass damage on. */
struct batch *recorded_read(const char *path, struct error *error);
