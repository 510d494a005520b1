/* Reads the names that JIT compilers give their code. */
#pragma once

#include "model/code_source.h"

/* Splits V8's "JS:*name file:line:column" and leaves any other name whole. The line points into `text`. */
struct code_line jit_name_parse(char *text);
