#pragma once

#include <stddef.h>

/* A new string in the standard alphabet, padded; NULL when out of memory. */
char *base64_encode(const void *bytes, size_t size);
