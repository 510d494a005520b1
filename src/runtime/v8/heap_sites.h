/* Where V8 tells its allocation observers how much a thread has used of a space. It does so whether or not it has
 * any: each time that an object does not fit the current buffer, and for each large object. */
#pragma once

#include "runtime/runtime.h"

struct heap_sites v8_heap_sites_find(const struct elf_file *file);

/* Reads nothing. If it is not to be probed, the program is told why, and the result is all zeros. */
struct heap_probe v8_heap_sites_make_probe(const struct heap_sites *sites, const struct runtime_candidate *candidate);
