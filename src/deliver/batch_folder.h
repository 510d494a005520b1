/* A batch on disk: one folder, which appears whole or not at all. Several processes may share the parent. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "model/batch.h"

#define BATCH_FOLDER_NAME_BYTES 64
#define BATCH_MANIFEST_NAME "batch.json"

/* Writes `<UTC start>-<seq>` into the open folder `parent_fd`, and gives that name back. If the name is taken, the
 * time in it gets a fraction. */
int batch_folder_write(int parent_fd, const struct batch *batch, char *name, size_t name_bytes, struct error *error);

/* Reads the batch in the folder `path`. */
struct batch *batch_folder_read(const char *path, struct error *error);

/* Proves that a batch folder can be made, and removes what killed runs left unfinished. */
int batch_folder_prepare(int parent_fd, struct error *error);

/* How many names in `parent` are a batch's; 0 if it cannot be read. */
size_t batch_folder_count(const char *parent);

/* Removes the oldest batch folders but `keep`, and never `newest`. A folder that holds anything else is left alone. */
void batch_folder_prune(int parent_fd, size_t keep, const char *newest);
