/* Packs gzip data, and unpacks any that may be hostile. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "model/batch.h"
#include "pprof/size_limits.h"

bool gzip_has_magic(const void *bytes, size_t size);

/* Keeps to size_limits.h. The caller frees the bytes. */
int gzip_unpack(const void *bytes, size_t size, struct blob *plain, struct error *error);

/* Unpacks as much as fits of data that may be cut short, and returns how much that is; -1 for corrupt data. */
ssize_t gzip_unpack_start(const void *bytes, size_t size, void *plain, size_t plain_bytes);

/* For less than 4 GiB. The caller frees the bytes. */
int gzip_pack(const void *bytes, size_t size, struct blob *packed, struct error *error);
