/* A batch on disk: one folder, which appears whole or not at all. */
#pragma once

#include "base/error.h"
#include "model/batch.h"

/* Writes `<UTC start>-<seq>` into the open folder `parent_fd`, and gives that name back. */
int batch_folder_write(int parent_fd, const struct batch *batch, char *name, size_t name_bytes, struct error *error);
