/* Recognises files that people take for profiles, but that a report cannot read. */
#pragma once

#include <stddef.h>

/* What the file is and what to do with it, as in "is packed with xz; ...", or NULL. It goes by little evidence, so ask
 * only about bytes that could not be read. */
const char *other_formats_describe(const void *bytes, size_t size);
