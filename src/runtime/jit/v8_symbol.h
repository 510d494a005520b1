/* Reads the symbols that V8 gives its code. */
#pragma once

#include "model/code_source.h"

/* Splits V8's "JS:*name file:line:column" and leaves any other symbol whole. The line points into `text`, where the
 * file begins one byte after the end of the function. That of an anonymous function is "". */
struct code_line v8_symbol_parse(char *text);
