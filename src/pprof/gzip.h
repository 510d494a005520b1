/* Unpacks gzip data that may be hostile. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "model/batch.h"

/* The most that one profile may hold, packed or not. */
#define PROFILE_MAX_BYTES (256 * MIB)

bool gzip_has_magic(const void *bytes, size_t size);

/* Refuses data that expands past PROFILE_MAX_BYTES, or far more than a profile does. The caller frees the bytes. */
int gzip_unpack(const void *bytes, size_t size, struct blob *plain, struct error *error);
