/* Unpacks zstd data that may be hostile. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "model/batch.h"

bool zstd_has_magic(const void *bytes, size_t size);

/* Keeps to size_limits.h. The caller frees the bytes. */
int zstd_unpack(const void *bytes, size_t size, struct blob *plain, struct error *error);
