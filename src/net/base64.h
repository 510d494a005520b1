#pragma once

#include <stddef.h>

/* A new string in the standard alphabet, padded; NULL when out of memory. */
char *base64_encode(const void *bytes, size_t size);

/* Decodes in place up to the first character that is not of the alphabet, and returns the number of bytes. */
size_t base64_decode(char *text);
