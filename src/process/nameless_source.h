/* Stands for code that has no readable file. It names each address by its page: "name+0xpage". */
#pragma once

#include "model/code_source.h"

/* NULL when out of memory. */
struct code_source *nameless_source_new(const char *path);
