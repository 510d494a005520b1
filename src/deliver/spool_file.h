/* One batch in the spool, with a journal of the items that its server has settled. docs/delivery.md gives the bytes. */
#pragma once

#include "base/error.h"
#include "deliver/progress.h"
#include "model/batch.h"

#define SPOOL_FORMAT_VERSION 2

/* Failures to write return -1 and leave the cause in errno. */
int spool_file_write(int fd, const struct batch *batch, const struct progress *progress);
int spool_file_append(int fd, struct item_range range, bool refused);

/* The size of the file before its journal. */
uint64_t spool_file_bytes(const struct batch *batch);

/* Adds the journal to `progress`. The error's code is EBADMSG for damage, and ENOTSUP for a later release's file. */
struct batch *spool_file_read(int fd, struct progress *progress, struct error *error);
