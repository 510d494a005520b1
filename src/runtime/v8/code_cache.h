/* The compiled code of one process that samples have been in, by address. One thread at a time. */
#pragma once

#include "runtime/v8/code.h"

/* All zeros is empty. */
struct v8_code_cache {
    ARRAY_OF(struct v8_code *) codes; /* ascending, without overlaps */
    size_t code_bytes;
};

void v8_code_cache_clear(struct v8_code_cache *cache); /* it stays usable */
size_t v8_code_cache_bytes(const struct v8_code_cache *cache);

/* What was there when it was read, or NULL. Holds until the next addition. */
const struct v8_code *v8_code_cache_find(const struct v8_code_cache *cache, uint64_t address);
/* Takes the code, also on failure, in the place of all that it overlaps. */
bool v8_code_cache_add(struct v8_code_cache *cache, struct v8_code *code);
