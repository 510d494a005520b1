/* How large a profile from outside may be. */
#pragma once

#include <stddef.h>

#include "base/error.h"

/* The most that one profile may hold, packed or not. */
#define PROFILE_MAX_BYTES (256 * MIB)

/* For each step of unpacking: refuses data that expands past PROFILE_MAX_BYTES, or far more than a profile does. */
int size_limits_check(size_t consumed_bytes, size_t unpacked_bytes, struct error *error);
