/* Packs gzip data, and unpacks any that may be hostile. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "model/batch.h"
#include "pprof/size_limits.h"

bool gzip_has_magic(const void *bytes, size_t size);

/* Keeps to size_limits.h. The caller frees the bytes. */
int gzip_unpack(const void *bytes, size_t size, struct blob *plain, struct error *error);

/* For less than 4 GiB. The caller frees the bytes. */
int gzip_pack(const void *bytes, size_t size, struct blob *packed, struct error *error);
